/* FpgaDevices as people want to see them. Pure. */
#pragma once

#include <kubefpga/base/json.h>

/*
 * A row for each device, by node and ID; docs/troubleshooting.md lists its fields. `mappings`, as
 * from seen_list_mappings() or NULL, name the functions. The caller owns the array.
 */
json_t *inventory_describe(const json_t *devices, const json_t *mappings);
