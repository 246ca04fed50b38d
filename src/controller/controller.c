/* Every replica keeps its caches current, so that a new leader answers at once. */
#include <kubefpga/controller/controller.h>

#include "bitstreams.h"
#include "claimants.h"
#include "fences.h"
#include "fleet.h"
#include "grants.h"
#include "mapping_status.h"
#include "node_labels.h"
#include "nodes.h"
#include "pools.h"

#include <kubefpga/base/health.h>
#include <kubefpga/base/log.h>
#include <kubefpga/kube/lease.h>
#include <kubefpga/objects/mapping_watch.h>

#define LEASE_NAME "kubefpga-controller"

enum {
    REQUEST_TIMEOUT_MS = 10000,
    SYNC_POLL_MS = 20,
};

static const struct {
    const char *name;
    size_t workers;
    kube_reconciler *reconcile;
} jobs[QUEUE_COUNT] = {
    [QUEUE_GRANTS] = { "grants", 8, grants_reconcile },
    [QUEUE_LABELS] = { "node-labels", 2, node_labels_reconcile },
    [QUEUE_FENCES] = { "node-taints", 2, fences_reconcile },
    [QUEUE_POOLS] = { "pools", 1, pools_reconcile },
};

static int check_ready(void *context, struct error *why_not)
{
    const struct controller *controller = context;

    if (mapping_watch_ready(controller->mappings, why_not) < 0 ||
        kube_informer_ready(fleet_informer(controller->fleet), why_not) < 0 ||
        kube_informer_ready(controller->pods, why_not) < 0)
        return -1;
    return kube_informer_ready(controller->nodes, why_not);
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

static void work_until_stopped(struct controller *controller, const struct stop *stop)
{
    struct mapping_status *statuses = mapping_status_start(controller->client);

    log_info("answering claims");
    for (size_t i = 0; i < QUEUE_COUNT; i++)
        kube_queue_start(controller->queues[i], jobs[i].workers, jobs[i].reconcile, controller);
    bitstreams_start_writing(controller->bitstreams, controller->fleet);
    stop_wait(stop, -1);
    mapping_status_stop(statuses);
    bitstreams_stop_writing(controller->bitstreams);
    for (size_t i = 0; i < QUEUE_COUNT; i++)
        kube_queue_stop(controller->queues[i]);
}

static int work_while_leading(struct controller *controller,
                              const struct controller_options *options, struct stop *stop,
                              struct error *err)
{
    const struct kube_lease_options lease_options = {
        .namespace = options->lease_namespace,
        .name = LEASE_NAME,
        .duration_ms = options->lease_duration_ms,
        .on_loss = stop,
    };
    AUTO(kube_lease_stop)
    struct kube_lease *lease = kube_lease_start(controller->client, &lease_options);

    if (kube_lease_wait(lease, stop))
        work_until_stopped(controller, stop);
    return kube_lease_lost(lease) ? error_set(err, "lost the Lease " LEASE_NAME) : 0;
}

static int serve(struct controller *controller, const struct controller_options *options,
                 struct stop *stop, struct error *err)
{
    AUTO(health_server_stop)
    struct health_server *health =
        health_server_start(options->health_listen, check_ready, controller, err);

    if (!health)
        return -1;
    if (!await_caches(controller, stop))
        return 0;
    if (options->leader_elect)
        return work_while_leading(controller, options, stop, err);
    work_until_stopped(controller, stop);
    return 0;
}

int controller_run(const struct controller_options *options, struct kube_client *client,
                   struct stop *stop, struct error *err)
{
    struct controller controller = {
        .options = options,
        .client = client,
        .limits = { REQUEST_TIMEOUT_MS, stop },
        .catalog = catalog_new(),
    };

    log_info("starting controller", LOG_TEXT("version", KUBEFPGA_VERSION));
    grants_init();
    for (size_t i = 0; i < QUEUE_COUNT; i++)
        controller.queues[i] = kube_queue_new(jobs[i].name);
    controller.mappings = mapping_watch_start(client, controller.catalog);
    controller.bitstreams = bitstreams_watch(client, &controller.limits);
    controller.fleet = fleet_start(client, controller_node_changed, &controller);
    controller.pods = claimants_watch(client);
    controller.nodes = nodes_watch(&controller);
    controller.pools = pools_watch(&controller);

    int result = serve(&controller, options, stop, err);

    kube_informer_stop(controller.pools);
    kube_informer_stop(controller.nodes);
    kube_informer_stop(controller.pods);
    fleet_stop(controller.fleet);
    bitstreams_free(controller.bitstreams);
    mapping_watch_stop(controller.mappings);
    for (size_t i = 0; i < QUEUE_COUNT; i++)
        kube_queue_free(controller.queues[i]);
    catalog_free(controller.catalog);
    return result;
}
