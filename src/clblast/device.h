/* An OpenCL device's keys, worked out as CLBlast does. */
#pragma once

#include <kubefpga/tuning/entry.h>

#include <CL/cl.h>

int device_describe(cl_device_id device, struct tuning_device *keys, struct error *err);
