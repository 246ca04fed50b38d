/* The cluster's ports, each with the state of its node. Only fetching does any I/O. */
#pragma once

#include <kubefpga/diagnose/install.h>
#include <kubefpga/objects/serving.h>

struct inventory_port {
    struct device *device;
    const struct device *reporter; /* from device_reporter() */
    struct device_details details;
    const json_t *node; /* NULL where it was not read or not kept */
    enum device_state state;
    struct unit unit; /* filled for the one port that stands for it; else its `port` is NULL */
};

/* Start from `{ 0 }`. */
struct inventory {
    struct seen devices;
    struct seen nodes;
    struct inventory_port *ports; /* by node and ID */
    size_t count;
};

/*
 * Of these nodes, as for seen_list_each(). It keeps only the Nodes that are down, and reads no
 * node's report on Bitstreams.
 */
void inventory_fetch(struct inventory *inventory, struct kube_client *client, json_t *nodes);

/* The same with those reports, and with every Node's labels, taints and resources. */
void inventory_fetch_in_full(struct inventory *inventory, struct kube_client *client, json_t *nodes,
                             bool may_lag);
void inventory_release(struct inventory *inventory);
#define AUTO_INVENTORY __attribute__((cleanup(inventory_release)))

/* Borrowed; NULL where it was not read or not kept. */
json_t *inventory_find_node(const struct inventory *inventory, const char *name);

/* The same with one node's ports alone, or for "" with all. It borrows, so do not release it. */
struct inventory inventory_of_node(const struct inventory *inventory, const char *node);

#define INVENTORY_EACH(port, inventory)                                                            \
    for (const struct inventory_port *port = (inventory)->ports;                                   \
         port < (inventory)->ports + (inventory)->count; port++)

/*
 * A row for each port; docs/troubleshooting.md lists its fields. `mappings`, as from
 * seen_list_mapping_specs() or NULL, name the functions. The caller owns the array.
 */
json_t *inventory_describe(const struct inventory *inventory, const json_t *mappings,
                           const struct install *install);
