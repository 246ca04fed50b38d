/* Follows the agent's own Node: its UID, what it offers, and the annotation that sets the mode. */
#pragma once

#include "state.h"

#include <kubefpga/kube/informer.h>

struct kube_informer *node_watch(struct agent *agent);
