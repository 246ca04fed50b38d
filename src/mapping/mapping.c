#include <kubefpga/mapping/mapping.h>

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

#include <ctype.h>
#include <stdatomic.h>

enum {
    SYSFS_ID_DIGITS = 32,
    MAX_NAME_LENGTH = 253,
};

const char *mapping_kind_name(enum mapping_kind kind)
{
    static const char *const names[] = {
        [MAPPING_ACCELERATOR_FUNCTION] = "AcceleratorFunction",
        [MAPPING_FPGA_REGION] = "FpgaRegion",
        [MAPPING_FPGA_FUNCTION] = "FpgaFunction",
        [MAPPING_SHELL] = "Alveo shell",
    };

    return names[kind];
}

bool mapping_kind_parse(const char *name, enum mapping_kind *kind)
{
    for (size_t i = 0; i < MAPPING_KINDS; i++) {
        *kind = (enum mapping_kind)i;
        if (text_equal(name, mapping_kind_name(*kind)))
            return true;
    }
    return false;
}

const char *mapping_prefix(const struct mapping *mapping)
{
    return mapping->kind == MAPPING_FPGA_FUNCTION ? RESOURCE_FUNCTION_PREFIX : RESOURCE_PREFIX;
}

const char *mapping_mode_name(enum mapping_mode mode)
{
    static const char *const names[] = {
        [MAPPING_MODE_AF] = "af",
        [MAPPING_MODE_REGION] = "region",
        [MAPPING_MODE_REGIONDEVEL] = "regiondevel",
        [MAPPING_MODE_FUNCTION] = "function",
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
    build->file = steering_file_of(build->afu_id, NULL);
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
                              "AOCX's hash of 40; for any others, use mode: region");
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
                                   const struct mapping_build *builds, uint8_t build_count)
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

struct mapping *mapping_of_shell(const char *name)
{
    static const struct mapping_build blank;

    if (!shell_of_mapping(name).text[0])
        return NULL;
    return mapping_new(MAPPING_SHELL, name, MAPPING_MODE_REGIONDEVEL, &blank, 1);
}

bool mapping_needs_claims(const struct mapping *mapping)
{
    return mapping->kind == MAPPING_FPGA_FUNCTION || mapping->kind == MAPPING_SHELL;
}

int mapping_read_bitstream(const json_t *object, struct declared_ids *ids, struct error *err)
{
    const json_t *spec = JSON_AT(object, "spec");
    const char *proven =
        JSON_TEXT_AT(json_array_get(JSON_AT(object, "status", "goodBuilds"), 0), "afuId");

    *ids = (struct declared_ids){ 0 };
    if (read_id(spec, "interfaceId", ids->interface_id, sizeof ids->interface_id, err) < 0 ||
        read_id(spec, "afuId", ids->afu_id, sizeof ids->afu_id, err) < 0)
        return -1;
    if (!text_equal(proven, ids->afu_id))
        TEXT_COPY(ids->earlier_afu_id, proven);
    return 0;
}

/* `names` has room for MAPPING_MAX_BUILDS, and borrows from the list. */
static int read_bitstream_names(const json_t *list, const char **names, struct error *err)
{
    if (json_array_size(list) == 0 || json_array_size(list) > MAPPING_MAX_BUILDS)
        return error_set(err, "spec.bitstreams must be a list of 1 to %d names of Bitstreams",
                         MAPPING_MAX_BUILDS);
    for (size_t i = 0; i < json_array_size(list); i++) {
        names[i] = json_text_or_empty(json_array_get(list, i));
        if (!names[i][0] || strlen(names[i]) > MAX_NAME_LENGTH)
            return error_set(err, "spec.bitstreams[%zu] must be the name of a Bitstream, as text",
                             i);
        if (text_is_among(names[i], names, i))
            return error_set(err, "spec.bitstreams names %s twice", names[i]);
    }
    return 0;
}

/* An FpgaFunction that has no builds yet, and room for `room`. */
static struct mapping *function_new(const char *name, const char *const *bitstreams, uint8_t room)
{
    static const struct mapping_build blank[MAPPING_MAX_BUILDS];
    struct mapping *function =
        mapping_new(MAPPING_FPGA_FUNCTION, name, MAPPING_MODE_FUNCTION, blank, room);

    function->build_count = 0;
    if (!bitstreams)
        return function;
    function->bitstreams = xcalloc(MAPPING_MAX_BUILDS + 1, sizeof *function->bitstreams);
    for (size_t i = 0; bitstreams[i]; i++)
        function->bitstreams[i] = xstrdup(bitstreams[i]);
    return function;
}

static struct mapping *function_from_json(const char *name, const json_t *object)
{
    const char *names[MAPPING_MAX_BUILDS + 1] = { NULL };
    struct error problem = { 0 };
    bool is_valid =
        read_bitstream_names(JSON_AT(object, "spec", "bitstreams"), names, &problem) == 0;
    struct mapping *function = function_new(name, is_valid ? names : NULL, 0);

    if (!is_valid)
        function->problem = xstrdup(problem.text);
    return function;
}

/* False, with a problem, if the function has a build for that interface already. */
static bool add_build(struct mapping *function, const char *bitstream,
                      const struct declared_ids *ids)
{
    const struct mapping_build *rival = mapping_find_build(function, ids->interface_id);
    struct mapping_build *build = &function->builds[function->build_count];

    if (rival) {
        function->flaw = MAPPING_INTERFACE_CLASH;
        function->problem = xasprintf("the Bitstreams %s and %s are both for interface %s; keep "
                                      "one of them in spec.bitstreams",
                                      rival->bitstream, bitstream, ids->interface_id);
        function->build_count = 0;
        return false;
    }
    TEXT_COPY(build->interface_id, ids->interface_id);
    TEXT_COPY(build->afu_id, ids->afu_id);
    TEXT_COPY(build->earlier_afu_id, ids->earlier_afu_id);
    build->resource = resource_region_name(ids->interface_id);
    build->file = steering_file_of(ids->afu_id, bitstream);
    build->warm = warm_label(ids->interface_id, ids->afu_id);
    build->bitstream = bitstream;
    function->build_count++;
    return true;
}

struct mapping *mapping_join(const struct mapping *function, const struct map *bitstreams)
{
    AUTO_BUFFER struct buffer missing = { 0 };
    uint8_t listed = 0;

    while (function->bitstreams[listed])
        listed++;

    struct mapping *joined =
        function_new(function->name, (const char *const *)function->bitstreams, listed);
    for (char **name = joined->bitstreams; *name; name++) {
        const struct declared_ids *ids = map_get(bitstreams, *name);

        if (!ids)
            buffer_printf(&missing, "%s%s",
                          missing.length > 0 ? " or " : "there is no Bitstream named ", *name);
        else if (!add_build(joined, *name, ids))
            return joined;
    }
    if (missing.length == 0)
        return joined;
    joined->flaw = MAPPING_BITSTREAM_MISSING;
    if (joined->build_count > 0)
        joined->shortfall = buffer_take(&missing);
    else
        joined->problem = buffer_take(&missing);
    return joined;
}

bool mapping_lists_bitstream(const struct mapping *mapping, const char *name)
{
    for (char **listed = mapping->bitstreams; listed && *listed; listed++) {
        if (text_equal(*listed, name))
            return true;
    }
    return false;
}

struct mapping *mapping_from_json(enum mapping_kind kind, const json_t *object)
{
    const char *name = JSON_TEXT_AT(object, "metadata", "name");

    if (kind == MAPPING_FPGA_FUNCTION)
        return function_from_json(name, object);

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
    return build && (text_equal(build->afu_id, afu_id) ||
                     (afu_id[0] && text_equal(build->earlier_afu_id, afu_id)));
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
    for (char **name = mapping->bitstreams; name && *name; name++)
        free(*name);
    free(mapping->bitstreams);
    free(mapping->shortfall);
    free(mapping->problem);
    free(mapping);
}
