#include <kubefpga/mapping/files.h>

#include <kubefpga/base/text.h>
#include <kubefpga/tuning/files.h>

#include <strings.h>

#define GROUP "fpga.intel.com"
#define OWN_API_VERSION "kubefpga.io/v1alpha1"

static bool find_kind(const json_t *object, enum mapping_kind *kind)
{
    return mapping_kind_parse(JSON_TEXT_AT(object, "kind"), kind);
}

/* Other projects have a kind of this name. */
static bool is_bitstream(const json_t *object)
{
    return text_equal(JSON_TEXT_AT(object, "kind"), "Bitstream") &&
           text_starts_with(JSON_TEXT_AT(object, "apiVersion"), "kubefpga.io/");
}

static bool is_in_group(const json_t *object)
{
    return text_starts_with(JSON_TEXT_AT(object, "apiVersion"), GROUP "/");
}

void mapping_files_restore_ids(const struct yaml_object *object)
{
    static const char *const keys[] = { "interfaceId", "afuId" };
    json_t *spec = JSON_AT(object->value, "spec");
    enum mapping_kind kind;

    if (!is_bitstream(object->value) &&
        !(is_in_group(object->value) && find_kind(object->value, &kind)))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        const char *digits = yaml_number_text(object, JSON_AT(spec, keys[i]));

        if (digits)
            json_object_set_new(spec, keys[i], json_string(digits));
    }
}

static int check_version(const struct yaml_object *object, enum mapping_kind kind,
                         struct error *err)
{
    const json_t *value = JSON_AT(object->value, "apiVersion");
    const char *version = json_text_or_empty(value);
    const char *wanted = kind == MAPPING_FPGA_FUNCTION ? OWN_API_VERSION : GROUP "/v2";

    if (text_equal(version, wanted))
        return 0;
    if (kind == MAPPING_FPGA_FUNCTION || !text_equal(version, GROUP "/v1"))
        error_set(err, "%s needs apiVersion %s, not %s", mapping_kind_name(kind), wanted, version);
    else if (kind == MAPPING_FPGA_REGION)
        error_set(err, GROUP "/v1 was replaced by " GROUP "/v2: change the apiVersion");
    else
        error_set(err, GROUP "/v1 was replaced by " GROUP "/v2: change the apiVersion, and add "
                             "spec.interfaceId and spec.mode (af or region)");
    return yaml_locate_error(object, value, err);
}

static int check_metadata(const struct yaml_object *object, struct error *err)
{
    const json_t *name = JSON_AT(object->value, "metadata", "name");
    const json_t *namespace = JSON_AT(object->value, "metadata", "namespace");

    if (!json_text_or_empty(name)[0]) {
        error_set(err, "a mapping needs text as its metadata.name");
        return yaml_locate_error(object, name, err);
    }
    if (namespace && !json_is_null(namespace) && !json_is_string(namespace)) {
        error_set(err, "metadata.namespace must be text: quote it");
        return yaml_locate_error(object, namespace, err);
    }
    return 0;
}

/* A cluster takes `mode: af` with IDs of any length, and denies only the pods that use it. */
static bool is_valid_but_for_length(enum mapping_kind kind, const json_t *object)
{
    if (!text_equal(JSON_TEXT_AT(object, "spec", "mode"), "af"))
        return false;

    json_auto_t *copy = json_deep_copy(object);

    json_object_set_new(JSON_AT(copy, "spec"), "mode", json_string("region"));

    AUTO(mapping_release) struct mapping *as_region = mapping_from_json(kind, copy);

    return !as_region->problem;
}

/* The field of the spec that a problem speaks of, or NULL. */
static const json_t *blamed_field(const json_t *spec, const char *problem)
{
    static const char *const keys[] = { "bitstreams", "interfaceId", "afuId", "mode" };

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        if (strstr(problem, keys[i]))
            return JSON_AT(spec, keys[i]);
    }
    return NULL;
}

static int add_bitstream(const struct yaml_object *object, struct catalog *catalog,
                         struct error *err)
{
    const char *name = JSON_TEXT_AT(object->value, "metadata", "name");
    struct declared_ids ids;

    mapping_files_restore_ids(object);
    if (mapping_read_bitstream(object->value, &ids, err) < 0) {
        error_wrap(err, "Bitstream \"%.253s\"", name);
        return yaml_locate_error(object, JSON_AT(object->value, "spec"), err);
    }
    catalog_set_bitstream(catalog, name, &ids);
    return 0;
}

static int add_object(const struct yaml_object *object, const char *default_namespace,
                      struct catalog *catalog, struct error *err)
{
    const char *namespace = JSON_TEXT_AT(object->value, "metadata", "namespace");
    enum mapping_kind kind;

    if (is_bitstream(object->value))
        return add_bitstream(object, catalog, err);
    if (!find_kind(object->value, &kind)) {
        const char *name = JSON_TEXT_AT(object->value, "kind");

        if (!is_in_group(object->value) &&
            strcasecmp(name, mapping_kind_name(MAPPING_FPGA_FUNCTION)) != 0)
            return 0;
        error_set(err,
                  "unknown kind %s: a mapping is an AcceleratorFunction, an FpgaRegion or an "
                  "FpgaFunction",
                  name);
        return yaml_locate_error(object, JSON_AT(object->value, "kind"), err);
    }
    if (check_version(object, kind, err) < 0 || check_metadata(object, err) < 0)
        return -1;

    /* Only the values that were read have lines. */
    json_auto_t *as_read = json_copy(JSON_AT(object->value, "spec"));

    mapping_files_restore_ids(object);

    AUTO(mapping_release) struct mapping *mapping = mapping_from_json(kind, object->value);

    if (mapping->problem && !is_valid_but_for_length(kind, object->value)) {
        error_set(err, "%s \"%s\": %s", mapping_kind_name(kind), mapping->name, mapping->problem);
        return yaml_locate_error(object, blamed_field(as_read, mapping->problem), err);
    }
    catalog_put(catalog, namespace[0] ? namespace : default_namespace, STEAL(mapping));
    return 0;
}

int mapping_files_add(const struct yaml_objects *objects, const char *default_namespace,
                      struct catalog *catalog, struct error *err)
{
    for (size_t i = 0; i < objects->count; i++) {
        if (add_object(&objects->items[i], default_namespace, catalog, err) < 0)
            return -1;
    }
    return 0;
}

int mapping_files_load(const char *path, const char *default_namespace, struct catalog *catalog,
                       struct tuning_catalog *tunings, struct error *err)
{
    AUTO_YAML_OBJECTS struct yaml_objects objects = { 0 };

    if (yaml_read_manifests(path, &objects, err) < 0 ||
        mapping_files_add(&objects, default_namespace, catalog, err) < 0)
        return -1;
    return tunings ? tuning_files_add(&objects, default_namespace, tunings, err) : 0;
}
