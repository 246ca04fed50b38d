/* What the scheduler is told of a node's ports. Pure. */
#pragma once

#include <kubefpga/port/port.h>

/* A ResourceSlice's spec.devices, which the caller owns. NULL where no port goes to claims. */
json_t *devices_describe(const struct port_table *table);

/* The port of the device that has this name, or NULL. */
const struct port *devices_find_port(const struct port_table *table, const char *name);

/*
 * Whether the scheduler can do without the change from `shown` to `fresh` for now, since it only
 * concerns ports that are being made ready. Their steps then cost one write, at the end. A port
 * that comes or goes never waits.
 */
bool devices_change_can_wait(const struct port_table *table, const json_t *shown,
                             const json_t *fresh);
