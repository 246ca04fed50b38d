/* Every replica keeps its caches current, so that a new leader answers at once. */
#include <kubefpga/controller/controller.h>

#include "fleet.h"
#include "jobs.h"
#include "pods.h"

#include <kubefpga/base/health.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/kube/lease.h>
#include <kubefpga/objects/labels.h>

#include <malloc.h>
#include <sys/param.h>

#define WHOLE_CLUSTER "all"

enum {
    REQUEST_TIMEOUT_MS = 10000,
    SYNC_POLL_MS = 20,
    UNSYNCED_RETRY_MS = 1000,
    UNHURRIED_DEVICES = 2000, /* see gather_time() */
    OWN_MAPPING_SIZE = 64 << 10,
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
    [JOB_GRANTS] = { "grants", grants_reconcile, CHANGED_DEVICE | CHANGED_USE | CHANGED_REJECTIONS,
                     .workers = 8 },
    [JOB_LABELS] = { "node-labels", node_labels_reconcile,
                     CHANGED_DEVICE | CHANGED_USE | CHANGED_NODE | CHANGED_SURVEY, .workers = 2 },
    [JOB_FENCES] = { "node-taints", fences_reconcile, CHANGED_DEVICE | CHANGED_NODE, .workers = 2 },
    [JOB_EVICTIONS] = { "evictions", evictions_reconcile, CHANGED_DEVICE | CHANGED_USE,
                        .workers = 2 },
    [JOB_SURVEY] = { "files", survey_reconcile,
                     CHANGED_BITSTREAM | CHANGED_STORE | CHANGED_NODE_HEALTH | CHANGED_LOADED,
                     .workers = 1, .gather_ms = 100 },
    [JOB_POOLS] = { "pools", pools_reconcile,
                    CHANGED_POOL | CHANGED_DEVICE | CHANGED_NODE_HEALTH | CHANGED_SELECTION |
                        CHANGED_MAPPING | CHANGED_SURVEY | CHANGED_BITSTREAM | CHANGED_REJECTIONS |
                        CHANGED_MEMBER | CHANGED_PROOFS | CHANGED_USE | CHANGED_PASSING_LABEL,
                    .workers = 1, .gather_ms = 200 },
    [JOB_BITSTREAMS] = { "bitstreams", bitstreams_reconcile,
                         CHANGED_BITSTREAM | CHANGED_DEVICE | CHANGED_NODE_HEALTH |
                             CHANGED_SELECTION | CHANGED_MAPPING | CHANGED_POOL | CHANGED_USE,
                         .workers = 1, .gather_ms = 200 },
    [JOB_MAPPINGS] = { "mapping-status", mapping_status_reconcile,
                       CHANGED_MAPPING | CHANGED_MAPPING_STATUS | CHANGED_SUPPLY |
                           CHANGED_NODE_HEALTH | CHANGED_SURVEY | CHANGED_BITSTREAM |
                           CHANGED_RESERVATION | CHANGED_USE,
                       .workers = 1, .gather_ms = 500 },
    [JOB_TUNINGS] = { "tuning-status", tuning_status_reconcile, CHANGED_TUNING | CHANGED_MAPPING,
                      .workers = 1, .gather_ms = 500 },
    [JOB_CLASSES] = { "device-classes", classes_reconcile,
                      CHANGED_CLASS | CHANGED_MAPPING | CHANGED_SUPPLY, .workers = 1,
                      .gather_ms = 200 },
    /* Each change that it depends on queues its own namespace. */
    [JOB_TEMPLATES] = { "claim-templates", templates_reconcile, .workers = 4 },
};

/*
 * A pass takes longer in a larger fleet, where pods also come more often. So what they change
 * gathers for longer there, and takes no larger a share of a CPU.
 */
static int64_t gather_time(const struct controller *controller, size_t job, unsigned changes)
{
    if (changes & ~(CHANGED_BY_SOME_PODS | CHANGED_BY_EVERY_POD))
        return table[job].gather_ms;
    return table[job].gather_ms * MAX(controller->device_count, UNHURRIED_DEVICES) /
           UNHURRIED_DEVICES;
}

void jobs_notify(const struct controller *controller, unsigned changes, const char *node)
{
    if (!controller->leading)
        return;
    for (size_t job = 0; job < JOB_COUNT; job++) {
        struct kube_queue *queue = controller->queues[job];
        unsigned concerning = changes & table[job].depends_on;

        if (controller->is_settled[job])
            concerning &= ~(unsigned)CHANGED_BY_EVERY_POD;
        if (!concerning)
            continue;
        if (table[job].gather_ms > 0)
            kube_queue_add_after(queue, WHOLE_CLUSTER, gather_time(controller, job, concerning));
        else if (node)
            kube_queue_add(queue, node);
        else
            fleet_queue_every_node(controller->fleet, queue);
    }
}

void jobs_set_settled(struct controller *controller, enum job job, bool is_settled)
{
    controller->is_settled[job] = is_settled;
}

/* Runs every job on all that the caches hold, and then as it changes, until stopped. */
static void jobs_run(struct controller *controller, const struct stop *stop)
{
    struct error unused = { 0 };

    /* Without the survey, the other jobs would first undo what the last leader made of it. */
    survey_reconcile(WHOLE_CLUSTER, controller, &unused);

    log_info("answering claims");
    for (size_t job = 0; job < JOB_COUNT; job++)
        kube_queue_start(controller->queues[job], table[job].workers, table[job].reconcile,
                         controller);

    /* In this order, a change is either in the caches by now or finds us leading. */
    controller->leading = true;
    jobs_notify(controller, ~0U, NULL);
    stop_wait(stop, -1);
    for (size_t job = 0; job < JOB_COUNT; job++)
        kube_queue_stop(controller->queues[job]);
}

void jobs_run_again(const struct controller *controller, enum job job, const char *key,
                    int64_t delay_ms)
{
    kube_queue_add_after(controller->queues[job], key, delay_ms);
}

bool jobs_await_cache(const struct controller *controller, enum job job,
                      struct kube_informer *informer)
{
    struct error why_not = { 0 };

    if (kube_informer_ready(informer, &why_not) == 0)
        return false;
    jobs_run_again(controller, job, WHOLE_CLUSTER, UNSYNCED_RETRY_MS);
    return true;
}

static int check_ready(void *context, struct error *why_not)
{
    const struct controller *controller = context;

    if (mapping_watch_ready(controller->mappings, why_not) < 0 ||
        fleet_ready(controller->fleet, why_not) < 0)
        return -1;
    return kube_informer_ready(controller->pods, why_not);
}

/* False if stopped first. A replica that cannot fill its caches must not take the Lease. */
static bool await_caches(struct controller *controller, const struct stop *stop)
{
    struct error why_not = { 0 };

    while (check_ready(controller, &why_not) < 0) {
        if (stop_wait(stop, SYNC_POLL_MS))
            return false;
    }
    return true;
}

static int work_while_leading(struct controller *controller, struct stop *stop, struct error *err)
{
    const struct kube_lease_options lease_options = {
        .namespace = controller->options->lease_namespace,
        .name = CONTROLLER_LEASE,
        .duration_ms = controller->options->lease_duration_ms,
        .instance = controller->options->pod_uid,
        .on_loss = stop,
    };
    AUTO(kube_lease_stop)
    struct kube_lease *lease = kube_lease_start(controller->client, &lease_options);

    if (kube_lease_wait(lease, stop))
        jobs_run(controller, stop);
    return kube_lease_lost(lease) ? error_set(err, "lost the Lease " CONTROLLER_LEASE) : 0;
}

static int serve(struct controller *controller, struct stop *stop, struct error *err)
{
    AUTO(health_server_stop)
    struct health_server *health =
        health_server_start(controller->options->health_listen, check_ready, controller, err);

    if (!health)
        return -1;
    if (!await_caches(controller, stop))
        return 0;
    if (controller->options->leader_elect)
        return work_while_leading(controller, stop, err);
    jobs_run(controller, stop);
    return 0;
}

static void on_mapping_news(enum mapping_news news, const char *namespace, void *context)
{
    static const enum change changes[] = {
        [NEWS_OF_CATALOG] = CHANGED_MAPPING,
        [NEWS_OF_STATUS] = CHANGED_MAPPING_STATUS,
        [NEWS_OF_BITSTREAM] = CHANGED_BITSTREAM,
    };
    const struct controller *controller = context;

    jobs_notify(controller, changes[news], NULL);
    if (news != NEWS_OF_CATALOG || !controller->leading)
        return;
    if (namespace)
        jobs_run_again(controller, JOB_TEMPLATES, namespace, 0);
    else
        jobs_run_again(controller, JOB_TEMPLATES, EVERY_NAMESPACE, table[JOB_CLASSES].gather_ms);
}

static void on_tuning_change(void *controller)
{
    jobs_notify(controller, CHANGED_TUNING, NULL);
}

static void on_pool_change(const char *name, const void *before, const void *after,
                           void *controller)
{
    (void)name, (void)before, (void)after;
    jobs_notify(controller, CHANGED_POOL, NULL);
}

/*
 * A pass over the cluster takes a few large arrays. Left to itself, glibc would keep that memory
 * afterwards, and again for each job's thread.
 */
static void limit_heap_retention(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_SIZE);
#endif
    memory_use_few_heaps();
}

int controller_run(const struct controller_options *options, struct kube_client *client,
                   struct stop *stop, struct error *err)
{
    limit_heap_retention();

    struct controller controller = {
        .options = options,
        .client = client,
        .limits = { REQUEST_TIMEOUT_MS, stop },
        .events = kube_events_start(client, "kubefpga-controller", NULL),
        .catalog = catalog_new(),
        .tunings = tuning_catalog_new(),
        .classes = classes_new(),
        .mapping_rounds = mapping_rounds_new(),
    };
    const struct kube_informer_options pools = {
        .target = { .resource = &kube_fpga_pools },
        .changed = on_pool_change,
        .context = &controller,
    };

    log_info("starting controller", LOG_TEXT("version", KUBEFPGA_VERSION));
    catalog_set_shell_policy(controller.catalog, options->shells);
    grants_init();
    for (size_t job = 0; job < JOB_COUNT; job++)
        controller.queues[job] = kube_queue_new(table[job].name);
    controller.mappings =
        mapping_watch_start(client, controller.catalog, on_mapping_news, &controller);
    controller.tuning_watch =
        tuning_watch_start(client, controller.tunings, on_tuning_change, &controller);
    controller.fleet = fleet_start(&controller);
    controller.pods = pods_watch(&controller);
    controller.pools = kube_informer_start(client, &pools);
    controller.bitstreams = mapping_watch_bitstreams(controller.mappings);

    metrics_add_collector(bitstreams_collect_metrics, &controller);

    int result = serve(&controller, stop, err);

    metrics_remove_collector(bitstreams_collect_metrics, &controller);
    kube_informer_stop(controller.pools);
    kube_informer_stop(controller.pods);
    fleet_stop(controller.fleet);
    tuning_watch_stop(controller.tuning_watch);
    mapping_watch_stop(controller.mappings);
    classes_free(controller.classes);
    for (size_t job = 0; job < JOB_COUNT; job++)
        kube_queue_free(controller.queues[job]);
    kube_events_stop(controller.events);
    mapping_rounds_free(controller.mapping_rounds);
    tuning_catalog_free(controller.tunings);
    catalog_free(controller.catalog);
    return result;
}
