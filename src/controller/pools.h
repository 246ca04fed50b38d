/* Gives devices to FpgaPools, and writes each pool's status. */
#pragma once

#include "state.h"

struct kube_informer *pools_watch(struct controller *controller);

/* A kube_reconciler with one key, whose context is the controller. */
int pools_reconcile(const char *key, void *context, struct error *err);
