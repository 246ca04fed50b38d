#define CL_TARGET_OPENCL_VERSION 120

#include <kubefpga/clblast.h>

#include "device.h"

#include <kubefpga/base/text.h>

#include <clblast_c.h>

static int override(cl_device_id device, const struct tuning_entry *entry, struct error *err)
{
    const struct tuning_kernel *kernel = entry->values.kernel;
    size_t count = tuning_kernel_parameter_count(kernel);
    const char *names[TUNING_MAX_PARAMETERS] = { 0 };
    size_t values[TUNING_MAX_PARAMETERS] = { 0 };

    for (size_t i = 0; i < count; i++) {
        names[i] = kernel->parameters[i].name;
        values[i] = entry->values.of[i];
    }

    CLBlastStatusCode status = CLBlastOverrideParameters(
        device, kernel->name, (CLBlastPrecision)entry->precision, count, names, values);
    if (status != CLBlastSuccess)
        return error_set(err, "CLBlast refused the parameters of %s in precision %u with status %d",
                         kernel->name, entry->precision, (int)status);
    return 0;
}

static int override_best(cl_device_id device, const struct tuning_entry *entries, size_t count,
                         struct error *err)
{
    struct tuning_device keys;
    int applied = 0;

    if (device_describe(device, &keys, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        const struct tuning_entry *entry = &entries[i];

        if (entry != tuning_lookup(entries, count, entry->values.kernel, entry->precision, &keys))
            continue;
        if (override(device, entry, err) < 0)
            return -1;
        applied++;
    }
    return applied;
}

static int apply_text(cl_device_id device, const char *text, struct error *err)
{
    json_error_t why;
    json_auto_t *list = json_loads(text, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &why);

    if (!list)
        return error_set(err, TUNING_VARIABLE " is not JSON: %s", why.text);
    if (!json_is_array(list))
        return error_set(err, TUNING_VARIABLE " must be a JSON array of entries");

    size_t count = json_array_size(list);
    if (count == 0)
        return 0;

    AUTO_FREE struct tuning_entry *entries = calloc(count, sizeof *entries);
    if (!entries)
        return error_set(err, "out of memory");
    for (size_t i = 0; i < count; i++) {
        if (tuning_entry_read(json_array_get(list, i), &entries[i], err) < 0)
            return error_wrap(err, TUNING_VARIABLE "[%zu]", i);
    }
    return override_best(device, entries, count, err);
}

int kubefpga_clblast_apply(cl_device_id device, char *error, size_t error_size)
{
    const char *text = getenv(TUNING_VARIABLE);
    struct error err = { 0 };
    int applied = text && text[0] ? apply_text(device, text, &err) : 0;

    if (error_size > 0)
        text_copy(error, error_size, err.text);
    return applied;
}
