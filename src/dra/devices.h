/* What the scheduler is told of a node's ports. Pure. */
#pragma once

#include <kubefpga/port/port.h>

/* A ResourceSlice's spec.devices, which the caller owns. NULL where no port goes to claims. */
json_t *devices_describe(const struct port_table *table);
