/* The front end for kubelet's device plugin API. */
#pragma once

#include <kubefpga/broker/broker.h>
#include <kubefpga/frontend/pods.h>
#include <kubefpga/frontend/survey.h>

struct deviceplugin_options {
    const char *device_plugin_directory;
    const char *pod_resources_directory;
    bool warm_placement;
};

struct deviceplugin;

/* Borrows `node` and `pods`. NULL on failure. */
struct deviceplugin *deviceplugin_start(const struct node *node, struct pods *pods,
                                        const struct deviceplugin_options *options,
                                        struct error *err);

/* Stop the broker first. */
void deviceplugin_stop(struct deviceplugin *plugin);

/*
 * Reports who holds each port that does not go to claims, by kubelet's records, and of every port
 * whether another plugin's pod may be using it. For one thread.
 */
void deviceplugin_survey(struct deviceplugin *plugin, struct survey *survey);

/* Shows kubelet these ports. For one thread. */
void deviceplugin_offer(struct deviceplugin *plugin, const struct port_table *table);

/* Fails, and says why, unless kubelet is watching all that is offered. Thread-safe. */
int deviceplugin_check(struct deviceplugin *plugin, struct error *why_not);
