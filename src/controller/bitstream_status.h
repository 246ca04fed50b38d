/* A Bitstream's status, from what it was and what each node's devices report. Pure. */
#pragma once

#include "fleet.h"
#include "trial_plan.h"

/* What all of one pass's statuses are made from. */
struct bitstream_pass {
    const struct declarations *declared;
    const struct map *named; /* its keys are the Bitstreams that FpgaFunctions name */
    const struct fleet_node *nodes;
    size_t node_count;
    struct trial_ground *ground; /* the same nodes' devices */
};

/* That of the declaration at `index`. The caller owns it. */
json_t *bitstream_status(const struct bitstream_pass *pass, size_t index);

/* Whether this reason of the Ready condition says that something has gone wrong. */
bool bitstream_reason_is_failure(const char *reason);
