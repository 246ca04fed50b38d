#define CL_TARGET_OPENCL_VERSION 120

#include "device.h"

#include <kubefpga/base/text.h>

#include <CL/cl_ext.h>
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

int device_describe(cl_device_id device, struct tuning_device *keys, struct error *err)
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
