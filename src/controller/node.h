/* All that the controller keeps of a Node. Thread-safe. */
#pragma once

#include <kubefpga/base/json.h>
#include <kubefpga/base/pick_field.h>

struct node {
    bool tainted;
    bool down;             /* see node_is_down() */
    unsigned steady_count; /* of the labels that come first, for which label_passes() is false */
    unsigned label_count;
    const char *labels[]; /* each "key=value", as a shared text */
};

/* All that node_from_json() reads. */
extern const struct pick_field node_fields[];

struct node *node_from_json(const json_t *object);
void node_free(struct node *node);

bool node_equal(const struct node *a, const struct node *b);
bool node_same_steady_labels(const struct node *a, const struct node *b);

/* Whether it is one of those that the controller sets as pods and files come and go. */
bool label_passes(const char *key);

/* The value, or NULL. */
const char *node_label(const struct node *node, const char *key);

/* A new object of those for which label_is_ours() holds. */
json_t *node_own_labels(const struct node *node);

/* The index of our taint among a Node's spec.taints, or their count where it has none. */
size_t node_find_taint(const json_t *taints);
