/*
 * All that a leader does. A job is a row of the table in jobs.c: what it depends on, and a
 * reconciler that reads the caches and writes what differs. Thread-safe.
 */
#pragma once

#include "state.h"

#include <kubefpga/kube/queue.h>

/* Each has a queue of its own, so that no container waits behind a label. */
enum job {
    JOB_GRANTS,
    JOB_LABELS,
    JOB_FENCES,
    JOB_POOLS,
    JOB_BITSTREAMS,
    JOB_MAPPINGS,
    JOB_COUNT,
};

/* What has changed, as bits. */
enum change {
    CHANGED_DEVICE = 1 << 0,
    CHANGED_SUPPLY = 1 << 1, /* what a device can serve */
    CHANGED_REJECTIONS = 1 << 2,
    CHANGED_NODE = 1 << 3,
    CHANGED_NODE_HEALTH = 1 << 4,
    CHANGED_POOL = 1 << 5,
    CHANGED_BITSTREAM = 1 << 6,
    CHANGED_MAPPING = 1 << 7,
};

struct jobs *jobs_new(struct controller *controller);
void jobs_free(struct jobs *jobs);

/* Runs every job on all that the caches hold, and then as it changes, until stopped. */
void jobs_run(struct jobs *jobs, const struct stop *stop);

/* Queues what depends on the changes, for one node or, with NULL, for all. Not on a standby. */
void jobs_notify(struct jobs *jobs, unsigned changes, const char *node);

void jobs_run_again(struct jobs *jobs, enum job job, const char *key, int64_t delay_ms);

/*
 * For a cache that the controller does not wait for, since claims are answered without its CRD.
 * While this is true the job must return, and is run again.
 */
bool jobs_await_cache(struct jobs *jobs, enum job job, struct kube_informer *informer);

/* The reconcilers, whose context is the controller. The key of the first three is a node's name. */
kube_reconciler grants_reconcile;
kube_reconciler node_labels_reconcile;
kube_reconciler fences_reconcile;
kube_reconciler pools_reconcile;
kube_reconciler bitstreams_reconcile;
kube_reconciler mapping_status_reconcile;

/* What they need beforehand. */
void grants_expose_counters(void);
struct kube_informer *pools_watch(struct controller *controller);
struct kube_informer *bitstreams_watch(struct controller *controller);
struct mapping_rounds *mapping_rounds_new(void);
void mapping_rounds_free(struct mapping_rounds *rounds);
