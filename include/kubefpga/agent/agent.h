/* The node agent: offers ports to kubelet, and loads each before its container starts. */
#pragma once

#include <kubefpga/agent/delivery_options.h>
#include <kubefpga/base/stop.h>
#include <kubefpga/kube/client.h>

struct agent_options {
    const char *node_name;
    const char *mode; /* unless the node's annotation says otherwise */
    const char *root;
    const char *store;
    const char *device_plugin_directory;
    const char *pod_resources_directory;
    const char *state_directory;
    const char *health_listen;
    const char *topology_file; /* or NULL */
    bool reload_between_namespaces;
    bool warm_placement;
    int64_t pool_rest_ms; /* how long a port is idle before a pool may load it */
    struct delivery_options delivery;
};

bool agent_is_mode(const char *text);

/* Runs until stopped. A load that has begun is finished first. */
int agent_run(const struct agent_options *options, struct kube_client *client, struct stop *stop,
              struct error *err);
