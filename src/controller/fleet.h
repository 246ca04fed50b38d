/* The cache of every FpgaDevice, by node. Thread-safe. */
#pragma once

#include "builds.h"

#include <kubefpga/kube/informer.h>
#include <kubefpga/objects/device.h>

struct fleet;

/* `changed` is told, on another thread, of each node whose devices need a look. */
struct fleet *fleet_start(struct kube_client *client, void (*changed)(const char *node, void *),
                          void *context);
void fleet_stop(struct fleet *fleet);

/* Its items are struct device. */
struct kube_informer *fleet_informer(const struct fleet *fleet);

/* One node's devices, in order of name. */
struct node_devices {
    const struct device **items;
    size_t count;
    struct kube_cached **references; /* private */
};

struct node_devices fleet_node_devices(struct fleet *fleet, const char *node);
void node_devices_release(struct node_devices *devices);
#define AUTO_NODE_DEVICES __attribute__((cleanup(node_devices_release)))

/* Visits in order of node name, with no lock held. */
typedef void fleet_node_visitor(const struct node_devices *devices, void *context);
void fleet_each_node(struct fleet *fleet, fleet_node_visitor *visit, void *context);

/* As builds_list(). */
char *fleet_builds(struct fleet *fleet, const char *interface_id, const char *store_id,
                   enum build_verdict verdict);
