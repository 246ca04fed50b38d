/* A Bitstream's status, from what each node's devices report. Pure. */
#pragma once

#include "fleet.h"

#include <kubefpga/objects/bitstream.h>

/* That of the declaration at `index`. The caller owns it. */
json_t *bitstream_status(const struct declarations *declared, size_t index,
                         const struct fleet_node *nodes, size_t node_count, int64_t wall_us);
