/* Which of a container's functions goes on which of its devices, or why none may. Pure. */
#pragma once

#include <kubefpga/base/error.h>
#include <kubefpga/objects/device.h>

struct function {
    const char *name; /* of the mapping */
    const char *afu_id;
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
