/* Why a pod has no FPGA yet. */
#pragma once

#include <kubefpga/diagnose/install.h>
#include <kubefpga/diagnose/inventory.h>
#include <kubefpga/diagnose/report.h>

/* How far the inventory goes, for the pods that have no node. `{ 0 }` if it has every node. */
struct explain_sample {
    size_t node_count;
    bool is_taken;
    bool lacks_fitting; /* some node that was left out may have a card that such a pod could use */
    bool lacks_free;    /* and that may be free */
};

/* Start from `{ 0 }`. */
struct explain_snapshot {
    json_t *workload; /* NULL where a pod was named */
    struct seen workload_events;
    struct seen pods;     /* the one that was named, or those of the workload that speak for it */
    json_t *pod_failures; /* by a pod's UID, its Warning Events but the scheduler's */
    struct seen claims;   /* these two only if a pod has resourceClaims */
    struct seen claim_templates;
    struct seen mappings;
    struct seen tunings;
    struct seen bitstreams;
    struct inventory inventory; /* these two of the same nodes: at least the pods' own */
    struct install install;
    struct explain_sample sample;
};

/* A pod's or a workload's resource by any name that kubectl has for it, or NULL. */
const struct kube_resource *explain_find_kind(const char *name);

/*
 * Of a large cluster it reads only a few nodes, unless `every_node` is set. Fails only if the
 * target itself cannot be read.
 */
int explain_fetch(struct explain_snapshot *snapshot, struct kube_client *client,
                  const struct kube_target *target, bool every_node, struct error *err);

/*
 * Pure. The steps are admission, mapping, nodes, devices, grant, bitstream and load. A workload is
 * judged by all its pods, and the steps are those of the one that is worst off.
 */
void explain_decide(const struct explain_snapshot *snapshot, struct report *report);

void explain_snapshot_release(struct explain_snapshot *snapshot);
#define AUTO_EXPLAIN_SNAPSHOT __attribute__((cleanup(explain_snapshot_release)))
