/* The front end for kubelet's device plugin API. */
#pragma once

#include <kubefpga/broker/broker.h>

struct deviceplugin_options {
    const char *device_plugin_directory;
    const char *pod_resources_directory;
    bool warm_placement;
};

struct deviceplugin;

/* NULL on failure. */
struct deviceplugin *deviceplugin_start(const struct node *node,
                                        const struct deviceplugin_options *options,
                                        struct error *err);

/* Stop the broker first. */
void deviceplugin_stop(struct deviceplugin *plugin);

/*
 * Tells the broker who holds each port, by kubelet's records. The Node's UID and allocatable may be
 * "" and NULL. True while those records are about to change unannounced. For one thread.
 */
bool deviceplugin_survey(struct deviceplugin *plugin, const char *node_uid,
                         const json_t *allocatable);

/* Shows kubelet these ports. For one thread. */
void deviceplugin_offer(struct deviceplugin *plugin, const struct port_table *table);

/* Fails, and says why, unless kubelet is watching all that is offered. Thread-safe. */
int deviceplugin_check(struct deviceplugin *plugin, struct error *why_not);
