/* The cache of Nodes: their labels, whether they are up, and whether they have our taint. */
#pragma once

#include "state.h"

struct node {
    bool tainted;
    bool down; /* its Ready condition is False or Unknown */
    size_t labels_size;
    char labels[]; /* each key and then its value, both ending in a NUL */
};

/* The item of each Node is a struct node. */
struct kube_informer *nodes_watch(struct controller *controller);

/* Steps through the keys, starting from NULL. Returns NULL after the last. */
const char *node_next_label(const struct node *node, const char *key);

/* The value, or NULL. */
const char *node_label(const struct node *node, const char *wanted);

/* The index of our taint among a Node's spec.taints, or their count where it has none. */
size_t node_find_taint(const json_t *taints);
