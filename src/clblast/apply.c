#define CL_TARGET_OPENCL_VERSION 120

#include <kubefpga/clblast.h>

#include <kubefpga/base/text.h>
#include <kubefpga/tuning/entry.h>

#include <CL/cl_ext.h>
#include <clblast_c.h>
#include <stdio.h>

static int query(cl_device_id device, cl_device_info what, size_t size, void *value, size_t *needed,
                 struct error *err)
{
    cl_int status = clGetDeviceInfo(device, what, size, value, needed);

    if (status != CL_SUCCESS)
        return error_set(err, "clGetDeviceInfo(%#x) failed with status %d", what, status);
    return 0;
}

/* The caller frees *text, also after a failure. A library must not abort when memory runs out. */
static int query_text(cl_device_id device, cl_device_info what, char **text, struct error *err)
{
    size_t size = 0;

    if (query(device, what, 0, NULL, &size, err) < 0)
        return -1;
    *text = calloc(size + 1, 1);
    if (!*text)
        return error_set(err, "out of memory");
    return query(device, what, size, *text, NULL, err);
}

static const char *type_name(cl_device_type type)
{
    switch (type) {
    case CL_DEVICE_TYPE_CPU:
        return "CPU";
    case CL_DEVICE_TYPE_GPU:
        return "GPU";
    case CL_DEVICE_TYPE_ACCELERATOR:
        return "accelerator";
    default:
        return TUNING_DEFAULT;
    }
}

static int query_nvidia_architecture(cl_device_id device, char *text, size_t size,
                                     struct error *err)
{
    cl_uint major = 0;
    cl_uint minor = 0;

    if (query(device, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, sizeof major, &major, NULL, err) < 0 ||
        query(device, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV, sizeof minor, &minor, NULL, err) < 0)
        return -1;
    snprintf(text, size, "SM%u.%u", major, minor);
    return 0;
}

/* Works out the device's keys as CLBlast does. */
static int describe_device(cl_device_id device, struct tuning_device *keys, struct error *err)
{
    AUTO_FREE char *vendor = NULL;
    AUTO_FREE char *name = NULL;
    AUTO_FREE char *extensions = NULL;
    AUTO_FREE char *detail = NULL;
    char capability[32];
    cl_device_type type = 0;

    if (query(device, CL_DEVICE_TYPE, sizeof type, &type, NULL, err) < 0 ||
        query_text(device, CL_DEVICE_VENDOR, &vendor, err) < 0 ||
        query_text(device, CL_DEVICE_NAME, &name, err) < 0 ||
        query_text(device, CL_DEVICE_EXTENSIONS, &extensions, err) < 0)
        return -1;

    const char *architecture = "";
    const char *product = name;

    if (strstr(extensions, "cl_nv_device_attribute_query")) {
        if (query_nvidia_architecture(device, capability, sizeof capability, err) < 0)
            return -1;
        architecture = capability;
    } else if (strstr(extensions, "cl_amd_device_attribute_query")) {
        /* AMD gives the architecture as the device's name. */
        if (query_text(device, CL_DEVICE_BOARD_NAME_AMD, &detail, err) < 0)
            return -1;
        architecture = name;
        product = detail;
    } else if (text_equal(vendor, "QUALCOMM") && type == CL_DEVICE_TYPE_GPU) {
        if (query_text(device, CL_DEVICE_OPENCL_C_VERSION, &detail, err) < 0)
            return -1;
        architecture = detail;
    }
    return tuning_device_from_names(vendor, type_name(type), architecture, product, keys, err);
}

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

    if (describe_device(device, &keys, err) < 0)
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
