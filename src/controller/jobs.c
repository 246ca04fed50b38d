#include "jobs.h"

#include "fleet.h"

#include <kubefpga/base/log.h>

#include <stdatomic.h>

#define WHOLE_CLUSTER "all"

enum {
    UNSYNCED_RETRY_MS = 1000
};

static const struct {
    const char *name;
    kube_reconciler *reconcile;
    unsigned depends_on;
    size_t workers;
    /*
     * 0 for a job that takes a node at a time. One that passes over the whole cluster gathers
     * changes for this long first, which bounds its passes and writes a second.
     */
    int64_t gather_ms;
} table[JOB_COUNT] = {
    [JOB_GRANTS] = { "grants", grants_reconcile, CHANGED_DEVICE | CHANGED_REJECTIONS,
                     .workers = 8 },
    [JOB_LABELS] = { "node-labels", node_labels_reconcile, CHANGED_DEVICE | CHANGED_NODE,
                     .workers = 2 },
    [JOB_FENCES] = { "node-taints", fences_reconcile, CHANGED_DEVICE | CHANGED_NODE, .workers = 2 },
    [JOB_POOLS] = { "pools", pools_reconcile, CHANGED_POOL | CHANGED_DEVICE | CHANGED_NODE,
                    .workers = 1, .gather_ms = 200 },
    [JOB_BITSTREAMS] = { "bitstreams", bitstreams_reconcile,
                         CHANGED_BITSTREAM | CHANGED_DEVICE | CHANGED_NODE_HEALTH, .workers = 1,
                         .gather_ms = 500 },
    [JOB_MAPPINGS] = { "mapping-status", mapping_status_reconcile,
                       CHANGED_MAPPING | CHANGED_SUPPLY | CHANGED_NODE_HEALTH, .workers = 1,
                       .gather_ms = 500 },
};

struct jobs {
    struct controller *controller;
    struct kube_queue *queues[JOB_COUNT];
    atomic_bool leading;
};

struct jobs *jobs_new(struct controller *controller)
{
    struct jobs *jobs = xcalloc(1, sizeof *jobs);

    jobs->controller = controller;
    for (size_t job = 0; job < JOB_COUNT; job++)
        jobs->queues[job] = kube_queue_new(table[job].name);
    return jobs;
}

void jobs_free(struct jobs *jobs)
{
    for (size_t job = 0; job < JOB_COUNT; job++)
        kube_queue_free(jobs->queues[job]);
    free(jobs);
}

void jobs_notify(struct jobs *jobs, unsigned changes, const char *node)
{
    if (!jobs->leading)
        return;
    for (size_t job = 0; job < JOB_COUNT; job++) {
        if (!(changes & table[job].depends_on))
            continue;
        if (table[job].gather_ms > 0)
            kube_queue_add_after(jobs->queues[job], WHOLE_CLUSTER, table[job].gather_ms);
        else if (node)
            kube_queue_add(jobs->queues[job], node);
        else
            fleet_queue_every_node(jobs->controller->fleet, jobs->queues[job]);
    }
}

void jobs_run(struct jobs *jobs, const struct stop *stop)
{
    /* In this order, a change is either in the caches by now or finds us leading. */
    jobs->leading = true;
    jobs_notify(jobs, ~0U, NULL);

    log_info("answering claims");
    for (size_t job = 0; job < JOB_COUNT; job++)
        kube_queue_start(jobs->queues[job], table[job].workers, table[job].reconcile,
                         jobs->controller);
    stop_wait(stop, -1);
    for (size_t job = 0; job < JOB_COUNT; job++)
        kube_queue_stop(jobs->queues[job]);
}

void jobs_run_again(struct jobs *jobs, enum job job, const char *key, int64_t delay_ms)
{
    kube_queue_add_after(jobs->queues[job], key, delay_ms);
}

bool jobs_await_cache(struct jobs *jobs, enum job job, struct kube_informer *informer)
{
    struct error why_not = { 0 };

    if (kube_informer_ready(informer, &why_not) == 0)
        return false;
    jobs_run_again(jobs, job, WHOLE_CLUSTER, UNSYNCED_RETRY_MS);
    return true;
}
