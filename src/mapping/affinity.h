/* The patch's preference for nodes where an idle port already holds a function of the pod. */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/mapping/resolve.h>

/* Appends the operations that add the terms which the pod's spec lacks. */
void affinity_patch(struct buffer *out, const struct resolution *resolution, const json_t *spec);
