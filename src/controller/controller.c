/* Every replica keeps its caches current, so that a new leader answers at once. */
#include <kubefpga/controller/controller.h>

#include "claimants.h"
#include "fleet.h"
#include "jobs.h"

#include <kubefpga/base/health.h>
#include <kubefpga/base/log.h>
#include <kubefpga/kube/lease.h>
#include <kubefpga/objects/labels.h>

enum {
    REQUEST_TIMEOUT_MS = 10000,
    SYNC_POLL_MS = 20,
};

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

static int work_while_leading(struct controller *controller,
                              const struct controller_options *options, struct stop *stop,
                              struct error *err)
{
    const struct kube_lease_options lease_options = {
        .namespace = options->lease_namespace,
        .name = CONTROLLER_LEASE,
        .duration_ms = options->lease_duration_ms,
        .on_loss = stop,
    };
    AUTO(kube_lease_stop)
    struct kube_lease *lease = kube_lease_start(controller->client, &lease_options);

    if (kube_lease_wait(lease, stop))
        jobs_run(controller->jobs, stop);
    return kube_lease_lost(lease) ? error_set(err, "lost the Lease " CONTROLLER_LEASE) : 0;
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
    jobs_run(controller->jobs, stop);
    return 0;
}

static void on_mapping_change(void *jobs)
{
    jobs_notify(jobs, CHANGED_MAPPING, NULL);
}

int controller_run(const struct controller_options *options, struct kube_client *client,
                   struct stop *stop, struct error *err)
{
    struct controller controller = {
        .options = options,
        .client = client,
        .limits = { REQUEST_TIMEOUT_MS, stop },
        .catalog = catalog_new(),
        .mapping_rounds = mapping_rounds_new(),
    };

    log_info("starting controller", LOG_TEXT("version", KUBEFPGA_VERSION));
    grants_expose_counters();
    controller.jobs = jobs_new(&controller);
    controller.mappings = mapping_watch_start_with_statuses(client, controller.catalog,
                                                            on_mapping_change, controller.jobs);
    controller.fleet = fleet_start(client, controller.jobs);
    controller.pods = claimants_watch(client);
    controller.pools = pools_watch(&controller);
    controller.bitstreams = bitstreams_watch(&controller);

    int result = serve(&controller, options, stop, err);

    kube_informer_stop(controller.bitstreams);
    kube_informer_stop(controller.pools);
    kube_informer_stop(controller.pods);
    fleet_stop(controller.fleet);
    mapping_watch_stop(controller.mappings);
    jobs_free(controller.jobs);
    mapping_rounds_free(controller.mapping_rounds);
    catalog_free(controller.catalog);
    return result;
}
