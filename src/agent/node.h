/* Follows the agent's own Node: its UID, and the annotation that overrides the mode. */
#pragma once

#include "state.h"

#include <kubefpga/kube/informer.h>

struct kube_informer *node_watch(struct agent *agent);
