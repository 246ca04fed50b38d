/*
 * Which devices belong to which pool. Pure.
 *
 * A pool keeps its members for as long as they can serve it and never takes another pool's, so
 * applying a plan and planning again changes nothing.
 */
#pragma once

#include "node.h"

#include <kubefpga/objects/device.h>

struct pool {
    const json_t *object;
    const char *name;
    const char *interface_id;
    const char *afu_id;
    const json_t *node_selector;
    size_t replicas;
};

/* How the devices of the pool's interface on its nodes stand, once the plan is applied. */
struct pool_census {
    size_t members;
    size_t ready;
    size_t held;
    size_t in_other_pools;
    size_t unfit; /* unhealthy, withheld, in regiondevel mode or on a node that is down */
    const struct device *troubled; /* a member that its agent cannot load, or NULL */
};

struct pool_slot {
    const struct device *device;
    const struct node *node; /* or NULL */
    const struct pool *pool; /* the result; NULL for none */
};

/* Where devices are short, earlier pools win. */
void pool_plan(const struct pool *pools, size_t pool_count, struct pool_slot *slots,
               size_t slot_count);

struct pool_census pool_census(const struct pool *pool, const struct pool_slot *slots,
                               size_t slot_count);

/*
 * The one member that may load a build that no port holds, so that a bad file disables one card
 * and not the whole pool. NULL where none asks to.
 */
const struct device *pool_trial_device(const struct pool *pool, const struct pool_slot *slots,
                                       size_t slot_count);
