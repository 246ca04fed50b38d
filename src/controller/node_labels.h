/* Keeps the label that says in which mode a node offers its devices. */
#pragma once

#include "state.h"

struct kube_informer *node_labels_watch(struct controller *controller);

/* A kube_reconciler whose key is a node's name and whose context is the controller. */
int node_labels_reconcile(const char *node, void *context, struct error *err);
