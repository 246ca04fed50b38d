/* The affinity that admission gives a pod. docs/placement.md has the reasons. */
#pragma once

#include "pod.h"

/* Adds labels too, so the patch must have given the pod metadata.labels by now. */
void patch_affinity(struct patch *patch, const struct resolution *resolution, struct pod_part pod,
                    const char *namespace, bool warm_placement);
