/* The patch's preference for nodes where an idle port already holds a function of the pod. */
#pragma once

#include "pod.h"

/* Adds the terms that the pod's spec lacks. */
void affinity_patch(struct patch *patch, const struct resolution *resolution, struct pod_part spec);
