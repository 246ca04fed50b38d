/* The one reading of what the status of a Bitstream says of its builds. Pure. */
#pragma once

#include <kubefpga/objects/bitstream.h>

enum {
    ROLLOUT_MAX_GOOD = 3, /* as in the CRD */
    ROLLOUT_MAX_BUILDS = ROLLOUT_MAX_GOOD + 1,
};

/* How far the declared build is. */
enum rollout_state {
    ROLLOUT_PENDING, /* a trial will begin without a pod's help */
    ROLLOUT_TRYING,
    ROLLOUT_AWAITING_POD, /* no idle card can try it */
    ROLLOUT_PROVEN,
    ROLLOUT_REJECTED,
};

const char *rollout_state_name(enum rollout_state state);

/* Borrows from the object. */
struct rollout_build {
    const char *sha256;
    const char *afu_id;
    const json_t *sources; /* as recorded when it was proven, or NULL */
};

/* The builds that pods may get from one Bitstream. All but the first have been proven. */
struct rollout {
    struct rollout_build builds[ROLLOUT_MAX_BUILDS]; /* newest first */
    size_t count;
    enum rollout_state state; /* of the first */
    const char *trial_device; /* or "" */
    const char *spares[2];    /* further digests that nodes keep, for a rollback; or "" */
};

/* With an `afu_id`, of that function alone. It holds also while the status is behind the spec. */
struct rollout rollout_of(const struct declaration *declaration, const char *afu_id);

/* Whether pods could do without the first build. */
bool rollout_has_earlier(const struct rollout *rollout);

/* Whether a function or a pool names it, so that its file is delivered whatever others declare. */
bool rollout_is_named(const struct declaration *declaration);

/*
 * The Bitstream that a function is loaded from, or NULL: the one with this name, or for "" the
 * oldest that declares the IDs, or else one that is leaving them behind.
 */
const struct declaration *rollout_source(const struct declarations *declared,
                                         const char *interface_id, const char *afu_id,
                                         const char *name);

/* Enough of a digest for people to tell builds apart. */
#define SHORT_DIGEST "%.12s"
