/* Whether an install works. */
#pragma once

#include <kubefpga/diagnose/install.h>
#include <kubefpga/diagnose/inventory.h>
#include <kubefpga/diagnose/report.h>

/* Start from `{ 0 }`. */
struct check_snapshot {
    struct seen mapping_api; /* these four are discovery documents */
    struct seen own_api;
    struct seen claim_api;
    struct seen intel_api;
    struct seen configurations;
    const char *probe_namespace; /* borrowed */
    struct seen probe;           /* a dry run of a pod that the webhook must deny */
    struct install install;
    struct seen lease;
    struct seen agent_namespace;
    struct seen agent_events;
    struct inventory inventory;
    struct seen slices; /* ours */
    struct seen bitstreams;
    struct seen mappings;
    struct seen pools;
    struct seen quotas; /* those with a key for FPGAs */
    struct seen tunings;
    struct seen intel_deployments;
    struct seen intel_daemon_sets;
    struct seen plugin_pods; /* with the label that AMD's plugin has */
};

/* Changes nothing in the cluster. Fails only if the API server does not answer or know the user. */
int check_fetch(struct check_snapshot *snapshot, struct kube_client *client,
                const char *probe_namespace, struct error *err);

/* Pure. docs/troubleshooting.md lists the steps. */
void check_decide(const struct check_snapshot *snapshot, int64_t now_seconds,
                  struct report *report);

void check_snapshot_release(struct check_snapshot *snapshot);
#define AUTO_CHECK_SNAPSHOT __attribute__((cleanup(check_snapshot_release)))
