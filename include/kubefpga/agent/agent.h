/* The node agent: offers ports to kubelet, and loads each before its container starts. */
#pragma once

#include <kubefpga/broker/usage.h>
#include <kubefpga/deviceplugin/deviceplugin.h>
#include <kubefpga/dra/dra.h>

struct agent_options {
    struct node_options node;
    struct deviceplugin_options plugin;
    struct dra_options dra;
    struct delivery_options delivery;
    struct usage_options usage; /* nothing is counted without a scraper */
    const char *health_listen;
    const char *topology_file; /* or NULL */
};

/* Runs until stopped. A load that has begun is finished first. */
int agent_run(const struct agent_options *options, struct kube_client *client, struct stop *stop,
              struct error *err);
