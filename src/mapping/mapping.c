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

static int read_function(const json_t *spec, enum mapping_mode *mode, struct mapping_build *build,
                         struct error *err)
{
    const char *mode_name = JSON_TEXT_AT(spec, "mode");

    if (read_id(spec, "afuId", build->afu_id, sizeof build->afu_id, err) < 0)
        return -1;
    if (text_equal(mode_name, "region")) {
        *mode = MAPPING_MODE_REGION;
        build->warm = warm_label(build->interface_id, build->afu_id);
        return 0;
    }
    if (!text_equal(mode_name, "af"))
        return error_set(err, "spec.mode is \"%.64s\", and must be af or region", mode_name);

    size_t afu_digits = strlen(build->afu_id);
    if (strlen(build->interface_id) != SYSFS_ID_DIGITS ||
        (afu_digits != SYSFS_ID_DIGITS && afu_digits != sizeof build->afu_id - 1))
        return error_set(err, "mode: af needs an interfaceId and an afuId of 32 hex digits, or an "
                              "AOCX's hash of 40, since ports have no others; use mode: region");
    *mode = MAPPING_MODE_AF;
    return 0;
}

static int read_spec(enum mapping_kind kind, const json_t *spec, enum mapping_mode *mode,
                     struct mapping_build *build, struct error *err)
{
    if (read_id(spec, "interfaceId", build->interface_id, sizeof build->interface_id, err) < 0)
        return -1;
    if (kind == MAPPING_FPGA_REGION)
        *mode = MAPPING_MODE_REGIONDEVEL;
    else if (read_function(spec, mode, build, err) < 0)
        return -1;

    build->resource = *mode == MAPPING_MODE_AF
                          ? resource_af_name(build->interface_id, build->afu_id)
                          : resource_region_name(build->interface_id);
    return 0;
}

/* One allocation, with the name behind the builds. */
static struct mapping *mapping_new(enum mapping_kind kind, const char *name, enum mapping_mode mode,
                                   const struct mapping_build *builds, uint16_t build_count)
{
    size_t builds_size = build_count * sizeof *builds;
    size_t name_size = strlen(name) + 1;
    struct mapping *mapping = xcalloc(1, sizeof *mapping + builds_size + name_size);

    atomic_init(&mapping->references, 1);
    mapping->kind = kind;
    mapping->mode = mode;
    mapping->build_count = build_count;
    memcpy(mapping->builds, builds, builds_size);
    mapping->name = memcpy(&mapping->builds[build_count], name, name_size);
    return mapping;
}

struct mapping *mapping_from_json(enum mapping_kind kind, const json_t *object)
{
    const char *name = JSON_TEXT_AT(object, "metadata", "name");
    enum mapping_mode mode = MAPPING_MODE_AF;
    struct mapping_build build = { 0 };
    struct error problem = { 0 };
    bool is_valid = read_spec(kind, json_object_get(object, "spec"), &mode, &build, &problem) == 0;
    struct mapping *mapping = mapping_new(kind, name, mode, &build, is_valid ? 1 : 0);

    if (!is_valid)
        mapping->problem = xstrdup(problem.text);
    return mapping;
}

const struct mapping_build *mapping_find_build(const struct mapping *mapping,
                                               const char *interface_id)
{
    for (size_t i = 0; i < mapping->build_count; i++) {
        if (text_equal(mapping->builds[i].interface_id, interface_id))
            return &mapping->builds[i];
    }
    return NULL;
}

bool mapping_gives(const struct mapping *mapping, enum mapping_mode mode, const char *interface_id,
                   const char *afu_id)
{
    if (mapping->mode != mode)
        return false;

    const struct mapping_build *build = mapping_find_build(mapping, interface_id);
    return build && text_equal(build->afu_id, afu_id);
}

bool mapping_has_resource(const struct mapping *mapping, const char *resource)
{
    for (size_t i = 0; i < mapping->build_count; i++) {
        if (text_equal(mapping->builds[i].resource.text, resource))
            return true;
    }
    return false;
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
