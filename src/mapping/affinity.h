/* The affinity that admission gives a pod. docs/placement.md has the reasons. */
#pragma once

#include "operations.h"
#include "pod.h"

/* And the labels that its terms select. */
void patch_affinity(struct place *of_spec, struct place *of_labels,
                    const struct resolution *resolution, struct pod_part pod, const char *namespace,
                    bool warm_placement);
