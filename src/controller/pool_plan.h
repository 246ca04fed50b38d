/*
 * Which devices belong to which pool. Pure.
 *
 * A pool keeps its members for as long as they can serve it and never takes another pool's, so
 * applying a plan and planning again moves no member that has its file.
 */
#pragma once

#include "node.h"

#include <kubefpga/mapping/catalog.h>
#include <kubefpga/objects/rollout.h>
#include <kubefpga/objects/serving.h>

struct pool {
    const json_t *object;
    const char *name;
    const char *bitstream;    /* NULL where the pool names the two IDs itself */
    const char *interface_id; /* "" while that Bitstream does not exist, as is `afu_id` */
    const char *afu_id;
    const json_t *node_selector;
    size_t replicas;
    struct wanted_file file;
    struct rollout rollout; /* of `bitstream`; empty without one */
};

/* How the devices of the pool's interface on its nodes stand, once the plan is applied. */
struct pool_census {
    size_t members;
    size_t ready;
    const struct device *troubled; /* a member that its agent cannot load, or NULL */
    const char *trouble;

    /* The rest is counted only for a pool that is short of ready members. */
    size_t held;
    size_t in_other_pools;
    size_t unfit;    /* unhealthy, withheld, in regiondevel mode or on a node that is down */
    size_t reserved; /* for a namespace that has no mapping for the function */
    size_t last_cards;
    const struct device *last_card; /* the first of those, or NULL */
};

/* A set of mappings' modes is a mask of these. */
#define POOL_MODE(mode) (1U << (mode))

/* The modes in which a namespace maps the function. */
unsigned pool_modes_in(const struct catalog_view *namespace, const char *interface_id,
                       const char *afu_id);

/* What a load would do to the function that a device holds. */
enum loss {
    LOSS_NONE,     /* no pod can ask for it there */
    LOSS_PASSING,  /* it can be loaded again */
    LOSS_FOR_GOOD, /* if no other device has it */
};

struct pool_slot {
    const struct device *device;
    const struct device *reporter; /* from device_reporter() */
    const struct node *node;       /* or NULL */
    struct catalog_view *tenant;   /* the namespace that its card is reserved for, or NULL */
    enum loss loss;

    /* The result. */
    const struct pool *pool; /* NULL for none */
    bool is_last_card;       /* a pool would have taken it otherwise */
};

/* `modes`: those in which the namespaces that may have the device map its function. */
enum loss pool_loss(const struct pool_slot *slot, unsigned modes, const struct wanted_file *file);

/* Where devices are short, earlier pools win. */
void pool_plan(const struct pool *pools, size_t pool_count, struct pool_slot *slots,
               size_t slot_count);

/*
 * While every pool has its replicas ready, the plan rests on the members alone. This is whether a
 * change in a device's use can alter it then.
 */
bool pool_minds_use(const struct device *before, const struct device *after);

struct pool_census pool_census(const struct pool *pool, const struct pool_slot *slots,
                               size_t slot_count);
