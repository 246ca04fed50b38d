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
    CHANGED_DEVICE = 1 << 0, /* in more than its use */
    CHANGED_SUPPLY = 1 << 1, /* what a device can serve */
    CHANGED_REJECTIONS = 1 << 2,
    CHANGED_NODE = 1 << 3,
    CHANGED_NODE_HEALTH = 1 << 4,
    CHANGED_SELECTION = 1 << 5, /* which nodes there are, or their steady labels */
    CHANGED_POOL = 1 << 6,
    CHANGED_BITSTREAM = 1 << 7,
    CHANGED_MAPPING = 1 << 8,
    CHANGED_MAPPING_STATUS = 1 << 9,
    CHANGED_TUNING = 1 << 10,
    CHANGED_STORE = 1 << 11, /* the files that a device reports */
    CHANGED_SURVEY = 1 << 12,
    CHANGED_CLASS = 1 << 13, /* or a template */

    /* These come with pods, and so the more often the larger the fleet. */
    CHANGED_USE = 1 << 14, /* see DEVICE_DIFFERS_IN_USE */
    CHANGED_PASSING_LABEL = 1 << 15,
    CHANGED_RESERVATION = 1 << 16,
    CHANGED_MEMBER = 1 << 17, /* see pool_minds_use() */
    CHANGED_LOADED = 1 << 18, /* see survey_minds_load() */
    CHANGED_PROOFS = 1 << 19,

    CHANGED_BY_SOME_PODS = CHANGED_RESERVATION | CHANGED_MEMBER | CHANGED_LOADED | CHANGED_PROOFS,
    CHANGED_BY_EVERY_POD = CHANGED_USE | CHANGED_PASSING_LABEL,
};

/* What the controller's threads share. Each part is thread-safe. */
struct controller {
    const struct controller_options *options;
    struct kube_client *client;
    struct kube_limits limits; /* of every request */
    struct kube_events *events;
    struct kube_queue *queues[JOB_COUNT];
    _Atomic bool leading;
    _Atomic bool is_settled[JOB_COUNT];
    _Atomic long device_count;

    struct catalog *catalog;
    struct mapping_watch *mappings;
    struct tuning_catalog *tunings;
    struct tuning_watch *tuning_watch;
    struct fleet *fleet;
    struct kube_informer *pods;
    struct kube_informer *pools;
    struct kube_informer *bitstreams;
    struct classes *classes;
    struct mapping_rounds *mapping_rounds;
};

/* Queues what depends on the changes, for one node or, with NULL, for all. Not on a standby. */
void jobs_notify(const struct controller *controller, unsigned changes, const char *node);

/*
 * A settled job has found that CHANGED_BY_EVERY_POD cannot alter its result, and is not run for it.
 * A job that may settle says false before it reads a cache, so that it misses no change.
 */
void jobs_set_settled(struct controller *controller, enum job job, bool is_settled);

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
kube_reconciler templates_reconcile; /* its key is a namespace, or else: */
#define EVERY_NAMESPACE "*"

/* A metrics_collector, with the same context. */
void bitstreams_collect_metrics(void *context);

/* Starts the counters of answers at 0. */
void grants_init(void);

/* What JOB_MAPPINGS keeps between its rounds, and its metrics. */
struct mapping_rounds *mapping_rounds_new(void);
void mapping_rounds_free(struct mapping_rounds *rounds);

/* What JOB_CLASSES and JOB_TEMPLATES share. */
struct classes *classes_new(void);
void classes_free(struct classes *classes);
