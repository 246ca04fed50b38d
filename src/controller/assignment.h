/* Which of a container's functions goes on which of its devices, or why none may. Pure. */
#pragma once

#include <kubefpga/base/error.h>
#include <kubefpga/mapping/resolve.h>
#include <kubefpga/objects/dra.h>

struct function {
    const char *name; /* of the mapping */
    const char *afu_id;
    const char *bitstream; /* that it must be loaded from, or NULL for any */
};

/* What the resolver allows one container on one interface. */
struct allowance {
    size_t units; /* how many devices it asks for */
    struct function functions[DEVICE_MAX_PER_CLAIM];
    size_t function_count; /* one for each unit, or none where it asks for whole cards */
    bool namespace_has_region;
};

/*
 * `devices` are those that one claim lists. Sets assigned[i] for each, to NULL where nothing is
 * to be loaded, or fails with the reason for a refusal. Grants that stand are kept, and of the
 * other choices it takes one with the fewest loads.
 */
int assignment_decide(const struct device *const *devices, size_t count,
                      const struct allowance *allowance, const struct function **assigned,
                      struct error *refusal);

/*
 * What a ResourceClaim asks for on these devices, which claim it: a request for each, in their
 * order. NULL, with the reason for a refusal, unless it is theirs and reserved for their pod.
 */
struct pod_demand *assignment_read_claim(const struct device *const *devices, size_t count,
                                         const struct dra_claim *claim, struct error *refusal);

/*
 * The function of the device at `index`, from the resolution of that demand; it has no name where
 * nothing is to be loaded. `ports` are all of the node's.
 */
int assignment_by_claim(const struct device *const *devices, size_t index,
                        const struct resolution *resolution, const struct device *const *ports,
                        size_t port_count, struct function *function, struct error *refusal);
