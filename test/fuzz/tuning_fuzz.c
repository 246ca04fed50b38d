/*
 * Reads any bytes as KernelTunings. The text that they give a container must have no `$`, and must
 * read back, as the CLBlast helper reads it, into entries with rising keys.
 */
#include <kubefpga/tuning/files.h>

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool reads_back(const char *text)
{
    json_auto_t *list = json_loads(text, 0, NULL);
    struct tuning_entry previous = { 0 };
    struct tuning_entry entry;
    struct error err = { 0 };

    for (size_t i = 0; i < json_array_size(list); i++) {
        if (tuning_entry_read(json_array_get(list, i), &entry, &err) < 0 ||
            (i > 0 && tuning_entry_compare(&previous, &entry) >= 0))
            return false;
        previous = entry;
    }
    return json_array_size(list) > 0 && !strchr(text, '$');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(tuning_catalog_free) struct tuning_catalog *catalog = tuning_catalog_new();
    AUTO_YAML_OBJECTS struct yaml_objects objects = { 0 };
    AUTO_TUNING_SELECTION struct tuning_selection selection = { 0 };
    AUTO_BUFFER struct buffer scratch = { 0 };
    struct tuning_collision collision;
    struct error err = { 0 };

    if (yaml_parse_manifests("fuzz", (const char *)data, size, &objects, &err) < 0 ||
        tuning_files_add(&objects, "default", catalog, &err) < 0)
        return 0;
    tuning_catalog_select(catalog, "default", "f", &selection);
    if (selection.count > 0 &&
        !reads_back(buffer_text(tuning_selection_text(&selection, &scratch, &collision))))
        abort();
    return 0;
}
