/* All that the controller keeps of a Node. Pure. */
#pragma once

#include <kubefpga/base/json.h>

struct node {
    bool tainted;
    bool down; /* see node_is_down() */
    size_t labels_size;
    char labels[]; /* each key and then its value, both ending in a NUL */
};

/* The caller frees it. */
struct node *node_from_json(const json_t *object);
bool node_equal(const struct node *a, const struct node *b);

/* Steps through the keys, starting from NULL. Returns NULL after the last. */
const char *node_next_label(const struct node *node, const char *key);

/* The value, or NULL. */
const char *node_label(const struct node *node, const char *wanted);

/* The index of our taint among a Node's spec.taints, or their count where it has none. */
size_t node_find_taint(const json_t *taints);
