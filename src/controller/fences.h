/*
 * Taints a node while one of its devices moves to another resource name, and confirms that in the
 * device's spec. src/agent/move.h has the reason.
 */
#pragma once

#include <kubefpga/base/error.h>

/* A kube_reconciler whose key is a node's name and whose context is the controller. */
int fences_reconcile(const char *name, void *context, struct error *err);
