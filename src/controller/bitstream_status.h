/* A Bitstream's status, from what it was and what each node's devices report. Pure. */
#pragma once

#include "fleet.h"
#include "trial_plan.h"

/*
 * Most nodes say the same of their files. Of those that do, only as many are kept as a status lists
 * failures, and the last stands for the rest. In order of name; it borrows the nodes.
 */
struct node_samples {
    struct node_sample {
        const struct fleet_node *node;
        size_t weight;
    } * items;
    size_t count;
};

struct node_samples node_samples_of(const struct fleet_node *nodes, size_t count);
void node_samples_release(struct node_samples *samples);
#define AUTO_NODE_SAMPLES __attribute__((cleanup(node_samples_release)))

/* What all of one pass's statuses are made from. */
struct bitstream_pass {
    const struct declarations *declared;
    const struct map *named; /* its keys are the Bitstreams that FpgaFunctions name */
    const struct node_samples *samples;
    struct trial_ground *ground; /* the same nodes' devices */
};

/* That of the declaration at `index`. The caller owns it. */
json_t *bitstream_status(const struct bitstream_pass *pass, size_t index);

/* Whether this reason of the Ready condition says that something has gone wrong. */
bool bitstream_reason_is_failure(const char *reason);
