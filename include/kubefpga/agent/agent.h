/* The node agent: offers ports to kubelet, and loads each before its container starts. */
#pragma once

#include <kubefpga/deviceplugin/deviceplugin.h>

struct agent_options {
    struct node_options node;
    struct deviceplugin_options plugin;
    struct delivery_options delivery;
    const char *health_listen;
    const char *topology_file; /* or NULL */
};

/* Runs until stopped. A load that has begun is finished first. */
int agent_run(const struct agent_options *options, struct kube_client *client, struct stop *stop,
              struct error *err);
