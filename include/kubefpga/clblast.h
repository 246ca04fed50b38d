/*
 * Gives CLBlast the kernel parameters that kubefpga has put into a container's KUBEFPGA_TUNING.
 * For C and C++ programs: pkg-config --cflags --libs kubefpga-clblast
 */
#pragma once

#include <CL/cl.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * For each kernel and precision, picks the entry that fits the device best and passes it to
 * CLBlastOverrideParameters(). That lasts as long as the process, so call this once for each
 * device, before the first BLAS call. It keeps no state of its own, and prints nothing.
 *
 * Returns the number of parameter sets that it passed: 0 if the variable is unset or empty, or if
 * no entry fits. On failure it returns -1 and writes the reason to `error`, which may be NULL if
 * error_size is 0. If any entry is bad, none is passed.
 */
__attribute__((visibility("default"))) int kubefpga_clblast_apply(cl_device_id device, char *error,
                                                                  size_t error_size);

#ifdef __cplusplus
}
#endif
