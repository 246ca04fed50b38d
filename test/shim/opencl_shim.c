/*
 * Preloaded between a program and the real OpenCL and CLBlast, to watch them. On standard error:
 *
 *     override KERNEL PRECISION NAME=VALUE...   for each CLBlastOverrideParameters() that succeeds
 *     define NAME VALUE                         for each number that CLBlast gives the compiler
 *     launch KERNEL WORK-GROUP-SIZE             for each kernel that is run
 *
 * SHIM_VENDOR, SHIM_NAME, SHIM_EXTENSIONS, SHIM_BOARD, SHIM_C_VERSION and SHIM_TYPE (a number)
 * disguise the device. With SHIM_NO_COMPILING the program ends where it would compile.
 */
#define CL_TARGET_OPENCL_VERSION 120

#include <CL/cl_ext.h>
#include <clblast_c.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static const struct {
    cl_device_info what;
    const char *variable;
} disguises[] = {
    { CL_DEVICE_VENDOR, "SHIM_VENDOR" },
    { CL_DEVICE_NAME, "SHIM_NAME" },
    { CL_DEVICE_EXTENSIONS, "SHIM_EXTENSIONS" },
    { CL_DEVICE_BOARD_NAME_AMD, "SHIM_BOARD" },
    { CL_DEVICE_OPENCL_C_VERSION, "SHIM_C_VERSION" },
};

static cl_int answer(const void *bytes, size_t length, size_t size, void *value, size_t *needed)
{
    if (needed)
        *needed = length;
    if (value && size < length)
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, bytes, length);
    return CL_SUCCESS;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the headers' are long. */
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t size, void *value,
                       size_t *needed)
{
    const char *type = getenv("SHIM_TYPE");

    for (size_t i = 0; i < sizeof disguises / sizeof disguises[0]; i++) {
        const char *text = getenv(disguises[i].variable);

        if (what == disguises[i].what && text)
            return answer(text, strlen(text) + 1, size, value, needed);
    }
    if (what == CL_DEVICE_TYPE && type)
        return answer(&(cl_device_type){ strtoul(type, NULL, 10) }, sizeof(cl_device_type), size,
                      value, needed);
    if (what == CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV)
        return answer(&(cl_uint){ 7 }, sizeof(cl_uint), size, value, needed);
    if (what == CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV)
        return answer(&(cl_uint){ 5 }, sizeof(cl_uint), size, value, needed);
    return REAL(clGetDeviceInfo)(device, what, size, value, needed);
}

CLBlastStatusCode CLBlastOverrideParameters(cl_device_id device, const char *kernel,
                                            CLBlastPrecision precision, size_t count,
                                            const char **names, const size_t *values)
{
    CLBlastStatusCode status =
        REAL(CLBlastOverrideParameters)(device, kernel, precision, count, names, values);

    if (status != CLBlastSuccess)
        return status;
    fprintf(stderr, "override %s %d", kernel, (int)precision);
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, " %s=%zu", names[i], values[i]);
    fputc('\n', stderr);
    return status;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                     const size_t *lengths, cl_int *status)
{
    char name[64];
    char digits[16];

    /* The kernels' own fallback values are indented, and CLBlast's are not. */
    for (const char *at = strings[0]; (at = strstr(at, "\n#define ")); at++) {
        if (sscanf(at, "\n#define %63s%*[ ]%15[0-9]", name, digits) == 2)
            fprintf(stderr, "define %s %s\n", name, digits);
    }
    if (getenv("SHIM_NO_COMPILING")) {
        fflush(stdout);
        _Exit(EXIT_SUCCESS);
    }
    return REAL(clCreateProgramWithSource)(context, count, strings, lengths, status);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t *offset, const size_t *global, const size_t *local,
                              cl_uint event_count, const cl_event *events, cl_event *event)
{
    char name[64] = "";

    clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    fprintf(stderr, "launch %s %zu\n", name, local ? local[0] : 0);
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local,
                                        event_count, events, event);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
