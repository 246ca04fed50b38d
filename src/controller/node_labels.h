/* Keeps the labels that say in which mode a node is, and which functions its idle ports hold. */
#pragma once

#include <kubefpga/base/error.h>

/* A kube_reconciler whose key is a node's name and whose context is the controller. */
int node_labels_reconcile(const char *name, void *context, struct error *err);
