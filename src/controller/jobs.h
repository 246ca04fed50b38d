/*
 * All that a leader does. A job is a row of the table in controller.c: what it depends on, and a
 * reconciler that reads the caches and writes what differs. Thread-safe.
 */
#pragma once

#include <kubefpga/controller/controller.h>
#include <kubefpga/kube/events.h>
#include <kubefpga/kube/queue.h>
#include <kubefpga/objects/device.h>
#include <kubefpga/objects/mapping_watch.h>
#include <kubefpga/objects/tuning_watch.h>

extern const struct kube_resource kube_fpga_pools;

/* Each has a queue of its own, so that no container waits behind a label. */
enum job {
    JOB_GRANTS,
    JOB_LABELS,
    JOB_FENCES,
    JOB_EVICTIONS,
    JOB_SURVEY,
    JOB_POOLS,
    JOB_BITSTREAMS,
    JOB_MAPPINGS,
    JOB_TUNINGS,
    JOB_CLASSES,
    JOB_TEMPLATES,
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
    CHANGED_TUNING = 1 << 8,
    CHANGED_STORE = 1 << 9, /* the files or the function that a device reports */
    CHANGED_SURVEY = 1 << 10,
    CHANGED_CLASS = 1 << 11, /* or a template */
};

/* What one round of mapping_status.c leaves to the next. */
struct mapping_rounds {
    bool has_status[MAPPING_KINDS];
    int64_t discover_at_ms[MAPPING_KINDS];
    /* The next round goes on after this key, so that a flapping card starves no mapping. */
    char *cursor;
};

/* What the controller's threads share. Each part is thread-safe. */
struct controller {
    const struct controller_options *options;
    struct kube_client *client;
    struct kube_limits limits; /* of every request */
    struct kube_events *events;
    struct kube_queue *queues[JOB_COUNT];
    _Atomic bool leading;

    struct catalog *catalog;
    struct mapping_watch *mappings;
    struct tuning_catalog *tunings;
    struct tuning_watch *tuning_watch;
    struct fleet *fleet;
    struct kube_informer *pods;
    struct kube_informer *pools;
    struct kube_informer *bitstreams;
    struct classes *classes;

    struct mapping_rounds mapping_rounds; /* used by one worker */
};

/* Queues what depends on the changes, for one node or, with NULL, for all. Not on a standby. */
void jobs_notify(const struct controller *controller, unsigned changes, const char *node);

void jobs_run_again(const struct controller *controller, enum job job, const char *key,
                    int64_t delay_ms);

/*
 * For a cache that the controller does not wait for, since claims are answered without its CRD.
 * While this is true the job must return, and is run again.
 */
bool jobs_await_cache(const struct controller *controller, enum job job,
                      struct kube_informer *informer);

/* The same, but false where the cache's CRD is not installed, so that it stays empty. */
static inline bool jobs_await_cache_if_served(const struct controller *controller, enum job job,
                                              struct kube_informer *informer)
{
    struct error why_not = { 0 };

    return jobs_await_cache(controller, job, informer) &&
           (kube_informer_ready(informer, &why_not) == 0 || why_not.code != KUBE_NOT_FOUND);
}

/* The reconcilers, whose context is the controller. The key of the first four is a node's name. */
kube_reconciler grants_reconcile;
kube_reconciler node_labels_reconcile;
kube_reconciler fences_reconcile;
kube_reconciler evictions_reconcile;
kube_reconciler survey_reconcile;
kube_reconciler pools_reconcile;
kube_reconciler bitstreams_reconcile;
kube_reconciler mapping_status_reconcile;
kube_reconciler tuning_status_reconcile;
kube_reconciler classes_reconcile;
kube_reconciler templates_reconcile; /* its key is a namespace */

/* A metrics_collector, with the same context. */
void bitstreams_collect_metrics(void *context);

/* Starts the counters of answers at 0. */
void grants_init(void);

/* What the last two share. */
struct classes *classes_new(void);
void classes_free(struct classes *classes);
void templates_queue_every_namespace(const struct controller *controller);
