/* The node affinity that admission gives a pod. */
#pragma once

#include "pod.h"

/* Prefers nodes where an idle port already holds a function of the pod. */
void patch_affinity(struct patch *patch, const struct resolution *resolution, struct pod_part pod,
                    const char *namespace, bool warm_placement);
