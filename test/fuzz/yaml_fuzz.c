/* Reads any bytes as manifests and mappings. What is read must survive being written. */
#include <kubefpga/base/yaml.h>
#include <kubefpga/mapping/files.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A small input can expand to one that takes seconds to write and read again. */
enum {
    MAX_REREAD_BYTES = 1 << 16
};

/* As json_equal(), but 1.0 from a JSON file equals the 1 that YAML makes of it. */
static bool same_value(json_t *a, json_t *b)
{
    const char *key;
    json_t *child;
    size_t index;

    if (json_is_real(a) && json_is_integer(b))
        return json_real_value(a) == json_number_value(b);
    if (!json_is_array(a) && !json_is_object(a))
        return json_equal(a, b);
    json_array_foreach (a, index, child) {
        if (!same_value(child, json_array_get(b, index)))
            return false;
    }
    json_object_foreach (a, key, child) {
        if (!same_value(child, json_object_get(b, key)))
            return false;
    }
    return b && json_typeof(a) == json_typeof(b) && json_array_size(a) == json_array_size(b) &&
           json_object_size(a) == json_object_size(b);
}

static void check_round_trip(json_t *value)
{
    AUTO_YAML_OBJECTS struct yaml_objects reread = { 0 };
    AUTO_BUFFER struct buffer first = { 0 };
    struct error err = { 0 };

    yaml_write(value, &first);
    if (first.length > MAX_REREAD_BYTES)
        return;
    if (yaml_parse_documents("written", first.data, first.length, &reread, &err) < 0 ||
        reread.count != 1 || !same_value(value, reread.items[0].value))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_YAML_OBJECTS struct yaml_objects documents = { 0 };
    AUTO_YAML_OBJECTS struct yaml_objects manifests = { 0 };
    AUTO(catalog_free) struct catalog *catalog = catalog_new();
    struct error err = { 0 };

    if (yaml_parse_documents("input", (const char *)data, size, &documents, &err) < 0)
        return 0;
    for (size_t i = 0; i < documents.count; i++)
        check_round_trip(documents.items[i].value);
    if (yaml_parse_manifests("input", (const char *)data, size, &manifests, &err) == 0)
        mapping_files_add(&manifests, "default", catalog, &err);
    return 0;
}
