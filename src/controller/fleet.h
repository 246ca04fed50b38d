/* The caches of Nodes and of FpgaDevices, and what follows from both. Thread-safe. */
#pragma once

#include "builds.h"
#include "node.h"
#include "state.h"

struct fleet *fleet_start(struct kube_client *client, struct jobs *jobs);
void fleet_stop(struct fleet *fleet);
int fleet_ready(struct fleet *fleet, struct error *why_not);

/* A node at one moment. */
struct fleet_node {
    const char *name;
    const struct node *node; /* NULL where there is no such Node */
    bool down;
    const struct device *const *devices; /* in order of name */
    size_t count;
};

/* One node, and the references that keep it. It borrows the name. */
struct node_view {
    struct fleet_node node;
    struct kube_cached *cached_node;
    struct kube_items cached_devices;
};

struct node_view fleet_node_view(struct fleet *fleet, const char *name);
void node_view_release(struct node_view *view);
#define AUTO_NODE_VIEW __attribute__((cleanup(node_view_release)))

/* Every node that has a device, in order of name. */
struct fleet_view {
    struct fleet_node *nodes;
    size_t count;
    struct kube_items all_nodes;
    struct kube_items all_devices;
};

struct fleet_view fleet_view(struct fleet *fleet);
void fleet_view_release(struct fleet_view *view);
#define AUTO_FLEET_VIEW __attribute__((cleanup(fleet_view_release)))

/* As builds_list(). */
char *fleet_builds(struct fleet *fleet, const char *interface_id, const char *store_id,
                   enum build_verdict verdict);
