#include <kubefpga/tuning/entry.h>

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

#include <stdio.h>

#define PRECISIONS "16, 32, 64, 3232 or 6464"
#define POCL_PREFIX "pthread-"

struct alias {
    const char *name;
    const char *stands_for;
};

static const struct alias vendor_aliases[] = {
    { "Intel(R) Corporation", "Intel" },
    { "GenuineIntel", "Intel" },
    { "Advanced Micro Devices, Inc.", "AMD" },
    { "NVIDIA Corporation", "NVIDIA" },
    { 0 },
};

static const struct alias architecture_aliases[] = {
    { "gfx803", "Fiji" },
    { "gfx900", "Vega" },
    { 0 },
};

static const char *const precisions[] = { "16", "32", "64", "3232", "6464" };
static const char *const types[] = { "CPU", "GPU", "accelerator", TUNING_DEFAULT };
static const char *const device_fields[] = { "vendor", "type", "architecture", "device" };
static const char *const other_fields[] = { "kernel", "precision", "parameters" };

int tuning_precision_parse(const char *text, unsigned *precision, struct error *err)
{
    if (!TEXT_IS_AMONG(text, precisions))
        return error_set(err, "precision must be " PRECISIONS ", not \"%.64s\"", text);
    *precision = (unsigned)strtoul(text, NULL, 10);
    return 0;
}

static const char *resolve_alias(const struct alias *aliases, const char *name)
{
    for (const struct alias *alias = aliases; alias->name; alias++) {
        if (text_equal(name, alias->name))
            return alias->stands_for;
    }
    return name;
}

static int set_keys(struct tuning_device *device, const char *vendor, const char *type,
                    const char *architecture, const char *name, struct error *err)
{
    size_t length = strnlen(name, TUNING_NAME_LENGTH);

    if (!TEXT_IS_AMONG(type, types))
        return error_set(err, "type must be CPU, GPU, accelerator or default, not \"%.64s\"", type);
    *device = (struct tuning_device){ 0 };
    TEXT_COPY(device->vendor, resolve_alias(vendor_aliases, vendor));
    TEXT_COPY(device->type, type);
    TEXT_COPY(device->architecture, resolve_alias(architecture_aliases, architecture));
    while (length < sizeof device->name - 1 && (name[length] & 0xc0) == 0x80)
        length++;
    memcpy(device->name, name, length);
    return 0;
}

int tuning_device_from_names(const char *vendor, const char *type, const char *architecture,
                             const char *name, struct tuning_device *device, struct error *err)
{
    const char *prefix = strstr(name, POCL_PREFIX);
    char shortened[sizeof device->name];

    if (prefix) {
        snprintf(shortened, sizeof shortened, "%.*s%s", (int)(prefix - name), name,
                 prefix + strlen(POCL_PREFIX));
        name = shortened;
    }
    return set_keys(device, vendor, type, architecture, name, err);
}

static int read_key(const json_t *object, const char *field, const char **text, struct error *err)
{
    const json_t *value = json_object_get(object, field);

    *text = json_string_length(value) > 0 ? json_string_value(value) : TUNING_DEFAULT;
    if (value && !json_is_null(value) && !json_is_string(value))
        return error_set(err, "%s must be text: quote it", field);
    if (json_string_length(value) > TUNING_MAX_KEY_LENGTH)
        return error_set(err, "%s is longer than %d bytes", field, TUNING_MAX_KEY_LENGTH);
    for (size_t i = 0; i < json_string_length(value); i++) {
        if ((unsigned char)(*text)[i] < ' ')
            return error_set(err, "%s holds a control character", field);
    }
    return 0;
}

int tuning_device_read(const json_t *object, const char *const fields[4],
                       struct tuning_device *device, struct error *err)
{
    const char *keys[4];

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        if (read_key(object, fields[i], &keys[i], err) < 0)
            return -1;
    }
    if (set_keys(device, keys[0], keys[1], keys[2], keys[3], err) < 0)
        return -1;

    /* CLBlast trims the names in its database, though not the name that it looks for. */
    size_t length = strlen(device->name);
    while (length > 0 && device->name[length - 1] == ' ')
        device->name[--length] = '\0';
    if (length == 0)
        TEXT_COPY(device->name, TUNING_DEFAULT);
    return 0;
}

/* A misspelt key would otherwise make the entry a default for other devices. */
static int check_fields(const json_t *object, struct error *err)
{
    const char *field;
    const json_t *value;

    if (!json_is_object(object))
        return error_set(err, "an entry must be a map");
    json_object_foreach ((json_t *)object, field, value) {
        if (!TEXT_IS_AMONG(field, device_fields) && !TEXT_IS_AMONG(field, other_fields))
            return error_set(err,
                             "unknown field \"%.64s\": an entry has kernel, precision, vendor, "
                             "type, architecture, device and parameters",
                             field);
    }
    return 0;
}

static int read_precision(const json_t *value, unsigned *precision, struct error *err)
{
    char digits[32];

    if (!json_is_integer(value))
        return error_set(err, "precision must be " PRECISIONS ", without quotes");
    snprintf(digits, sizeof digits, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    return tuning_precision_parse(digits, precision, err);
}

int tuning_entry_read(const json_t *object, struct tuning_entry *entry, struct error *err)
{
    *entry = (struct tuning_entry){ 0 };
    if (check_fields(object, err) < 0)
        return -1;
    entry->values.kernel = tuning_kernel_named(JSON_TEXT_AT(object, "kernel"), err);
    if (!entry->values.kernel ||
        read_precision(JSON_AT(object, "precision"), &entry->precision, err) < 0 ||
        tuning_device_read(object, device_fields, &entry->device, err) < 0)
        return -1;
    return tuning_values_read(JSON_AT(object, "parameters"), &entry->values, err);
}

json_t *tuning_entry_to_json(const struct tuning_entry *entry)
{
    const struct tuning_device *device = &entry->device;

    return json_pack("{s:s, s:i, s:s, s:s, s:s, s:s, s:o}", "kernel", entry->values.kernel->name,
                     "precision", (int)entry->precision, "vendor", device->vendor, "type",
                     device->type, "architecture", device->architecture, "device", device->name,
                     "parameters", tuning_values_to_json(&entry->values));
}

static int compare_names(const char *a, const char *b)
{
    return strncmp(a, b, TUNING_NAME_LENGTH);
}

int tuning_entry_compare(const struct tuning_entry *a, const struct tuning_entry *b)
{
    int order = strcmp(a->values.kernel->name, b->values.kernel->name);

    if (order == 0)
        order = (int)a->precision - (int)b->precision;
    if (order == 0)
        order = strcmp(a->device.vendor, b->device.vendor);
    if (order == 0)
        order = strcmp(a->device.type, b->device.type);
    if (order == 0)
        order = strcmp(a->device.architecture, b->device.architecture);
    return order == 0 ? compare_names(a->device.name, b->device.name) : order;
}

unsigned tuning_entry_step(const struct tuning_entry *entry, const struct tuning_device *device)
{
    /* Which keys are the device's own; the others are `default`. */
    static const struct {
        bool vendor_and_type;
        bool architecture;
        bool name;
    } steps[TUNING_STEPS] = {
        { true, true, true },   { true, true, false },   { true, false, true },
        { true, false, false }, { false, false, false },
    };
    static const struct tuning_device any = { TUNING_DEFAULT, TUNING_DEFAULT, TUNING_DEFAULT,
                                              TUNING_DEFAULT };
    const struct tuning_device *keys = &entry->device;

    for (unsigned i = 0; i < TUNING_STEPS; i++) {
        const struct tuning_device *maker = steps[i].vendor_and_type ? device : &any;

        if (text_equal(keys->vendor, maker->vendor) && text_equal(keys->type, maker->type) &&
            text_equal(keys->architecture, (steps[i].architecture ? device : &any)->architecture) &&
            compare_names(keys->name, (steps[i].name ? device : &any)->name) == 0)
            return i + 1;
    }
    return 0;
}

const struct tuning_entry *tuning_lookup(const struct tuning_entry *entries, size_t count,
                                         const struct tuning_kernel *kernel, unsigned precision,
                                         const struct tuning_device *device)
{
    const struct tuning_entry *best = NULL;
    unsigned best_step = TUNING_STEPS + 1;

    for (size_t i = 0; i < count; i++) {
        if (entries[i].values.kernel != kernel || entries[i].precision != precision)
            continue;

        unsigned step = tuning_entry_step(&entries[i], device);
        if (step > 0 && step < best_step) {
            best = &entries[i];
            best_step = step;
        }
    }
    return best;
}
