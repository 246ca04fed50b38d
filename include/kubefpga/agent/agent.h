/* The node agent: offers ports to kubelet, and loads each before its container starts. */
#pragma once

#include <kubefpga/base/stop.h>
#include <kubefpga/delivery/delivery.h>
#include <kubefpga/objects/mode.h>

struct agent_options {
    const char *node_name;
    enum node_mode mode; /* unless the node's annotation says otherwise */
    const char *root;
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

/* Runs until stopped. A load that has begun is finished first. */
int agent_run(const struct agent_options *options, struct kube_client *client, struct stop *stop,
              struct error *err);
