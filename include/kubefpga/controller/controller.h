/* The controller: answers agents' claims, fills pools, and labels and taints nodes. */
#pragma once

#include <kubefpga/kube/client.h>
#include <kubefpga/mapping/shell.h>

struct controller_options {
    bool leader_elect;
    const char *lease_namespace;
    int64_t lease_duration_ms;
    const char *pod_uid; /* may be NULL */
    const char *health_listen;
    bool warm_placement;
    bool claims; /* the webhook turns Intel's names into claims */
    struct shell_policy shells;
};

/* Runs until stopped. Losing the Lease is a failure: the process must exit. */
int controller_run(const struct controller_options *options, struct kube_client *client,
                   struct stop *stop, struct error *err);
