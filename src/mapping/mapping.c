#include <kubefpga/mapping/mapping.h>

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

#include <ctype.h>
#include <stdatomic.h>

enum {
    SYSFS_ID_DIGITS = 32
};

const char *mapping_kind_name(enum mapping_kind kind)
{
    return kind == MAPPING_FPGA_REGION ? "FpgaRegion" : "AcceleratorFunction";
}

const char *mapping_mode_name(enum mapping_mode mode)
{
    static const char *const names[] = {
        [MAPPING_MODE_AF] = "af",
        [MAPPING_MODE_REGION] = "region",
        [MAPPING_MODE_REGIONDEVEL] = "regiondevel",
    };

    return names[mode];
}

static int read_id(const json_t *spec, const char *key, char *id, size_t size, struct error *err)
{
    const json_t *value = json_object_get(spec, key);
    const char *text = json_string_value(value);
    size_t digits = 0;

    if (!value || json_is_null(value))
        return error_set(err, "spec.%s is missing", key);
    if (!text)
        return error_set(err, "spec.%s must be a string; put it in quotes", key);

    for (size_t i = 0; i < json_string_length(value); i++) {
        if (text[i] == '-')
            continue;
        if (!isxdigit((unsigned char)text[i]))
            return error_set(err, "spec.%s \"%.64s\" is not hexadecimal", key, text);
        if (digits < size - 1)
            id[digits] = (char)tolower((unsigned char)text[i]);
        digits++;
    }
    if (digits < RESOURCE_MIN_ID_DIGITS || digits >= size || digits % 2 != 0)
        return error_set(err, "spec.%s has %zu hex digits, and needs an even number from %d to %zu",
                         key, digits, RESOURCE_MIN_ID_DIGITS, size - 1);
    return 0;
}

static int read_function(struct mapping *mapping, const json_t *spec, struct error *err)
{
    const char *mode = JSON_TEXT_AT(spec, "mode");

    if (read_id(spec, "afuId", mapping->afu_id, sizeof mapping->afu_id, err) < 0)
        return -1;
    if (text_equal(mode, "region")) {
        mapping->mode = MAPPING_MODE_REGION;
        mapping->warm = warm_label(mapping->interface_id, mapping->afu_id);
        return 0;
    }
    if (!text_equal(mode, "af"))
        return error_set(err, "spec.mode is \"%.64s\", and must be af or region", mode);
    if (strlen(mapping->interface_id) != SYSFS_ID_DIGITS ||
        strlen(mapping->afu_id) != SYSFS_ID_DIGITS)
        return error_set(err, "mode: af needs an interfaceId and an afuId of 32 hex digits, since "
                              "cards show no others; use mode: region");
    mapping->mode = MAPPING_MODE_AF;
    return 0;
}

static int read_spec(struct mapping *mapping, const json_t *spec, struct error *err)
{
    if (read_id(spec, "interfaceId", mapping->interface_id, sizeof mapping->interface_id, err) < 0)
        return -1;
    if (mapping->kind == MAPPING_FPGA_REGION)
        mapping->mode = MAPPING_MODE_REGIONDEVEL;
    else if (read_function(mapping, spec, err) < 0)
        return -1;

    mapping->resource = mapping->mode == MAPPING_MODE_AF
                            ? resource_af_name(mapping->interface_id, mapping->afu_id)
                            : resource_region_name(mapping->interface_id);
    return 0;
}

struct mapping *mapping_from_json(enum mapping_kind kind, const json_t *object)
{
    const char *name = JSON_TEXT_AT(object, "metadata", "name");
    size_t name_size = strlen(name) + 1;
    struct mapping *mapping = xcalloc(1, sizeof *mapping + name_size);
    struct error problem = { 0 };

    atomic_init(&mapping->references, 1);
    mapping->kind = kind;
    memcpy(mapping->name, name, name_size);
    if (read_spec(mapping, json_object_get(object, "spec"), &problem) < 0)
        mapping->problem = xstrdup(problem.text);
    return mapping;
}

struct mapping *mapping_retain(struct mapping *mapping)
{
    atomic_fetch_add(&mapping->references, 1);
    return mapping;
}

void mapping_release(struct mapping *mapping)
{
    if (!mapping || atomic_fetch_sub(&mapping->references, 1) > 1)
        return;
    free(mapping->problem);
    free(mapping);
}
