/* Which KUBEFPGA_TUNING each container of a pod gets. Tuning never denies a pod; it warns. */
#pragma once

#include "pod.h"

/* For one pod. Start with the first two fields set. */
struct tuned_pod {
    struct tuning_catalog *catalog; /* NULL where tuning is off */
    const char *namespace;
    /* Private: */
    size_t size;                                   /* of the values so far */
    size_t merged_size;                            /* of all merges so far, used or not */
    const struct resolved_container *selected_for; /* what follows is for its functions */
    struct tuning_selection selection;
    const struct buffer *text; /* NULL where the pod has had its fill of merging */
    struct tuning_collision collision;
    struct buffer merged;
    struct buffer quoted;
};

/*
 * The value to add to the container's `env` as a JSON string, or NULL for none. It is valid until
 * the next call. Call it for the containers in order, since they share a limit.
 */
const struct buffer *tuned_value(struct tuned_pod *pod, const struct resolved_container *container,
                                 struct pod_part env, struct patch *patch);

void tuned_pod_release(struct tuned_pod *pod);
#define AUTO_TUNED_POD __attribute__((cleanup(tuned_pod_release)))
