/* Answers the claims on one node's devices, and clears the answers to claims that have gone. */
#pragma once

#include <kubefpga/base/error.h>

/* Exposes the counters at zero. */
void grants_init(void);

/* A kube_reconciler whose key is a node's name and whose context is the controller. */
int grants_reconcile(const char *node, void *context, struct error *err);
