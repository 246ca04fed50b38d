/*
 * Which card tries a new build, and what the trials so far say of it. Pure.
 *
 * A Bitstream's status.trials is the record. An order goes to a device only once it stands there,
 * and is withdrawn only once its outcome does, so a new leader takes over wherever the last
 * stopped.
 */
#pragma once

#include "pool_plan.h"

#include <kubefpga/base/map.h>
#include <kubefpga/objects/rollout.h>

/* The devices of one pass. */
struct trial_ground {
    const struct pool_slot *slots;
    size_t count;
    bool *is_taken; /* for each slot: some Bitstream's record names it */
    int64_t wall_us;

    /* So that not every Bitstream walks every slot. */
    const struct pool_slot **marked; /* those that have a trial, or blame a file */
    size_t marked_count;
    struct map proven;     /* the set of digests that a card holds, or says that it has */
    struct map interfaces; /* the set of those for which some node reports files */
};

/* Borrows the slots. */
struct trial_ground trial_ground_of(const struct pool_slot *slots, size_t count, int64_t wall_us);
void trial_ground_release(struct trial_ground *ground);

/* The trial that a Bitstream's status has under way for its declared build, or NULL. */
const json_t *trial_under_way(const struct declaration *declaration);

void trial_ground_note(struct trial_ground *ground, const struct declaration *declaration);

/* Whether a card holds the declared build, or says that it has. */
bool trial_has_proof(const struct trial_ground *ground, const struct declaration *declaration);

struct trial_plan {
    enum rollout_state state;
    json_t *trials;       /* the new record, which the caller owns */
    const char *device;   /* that tries it, or "" */
    struct error failure; /* the last one of this build, or why it is rejected */
};

/* For a build that has no proof. `is_default`: whether mappings and pools get it by its IDs. */
struct trial_plan trial_plan(struct trial_ground *ground, const struct declaration *declaration,
                             bool is_default);

/* The record of one that has: only the failures of other builds are left. */
json_t *trial_record_without(const struct declaration *declaration);

/*
 * Whether a member of a pool is to try a file that no Bitstream declares. Such a file has no
 * record, so the order itself is the only one. It takes the slot.
 */
bool trial_for_pool(struct trial_ground *ground, size_t index);
