/* Starts the agent's parts, runs its surveys, and stops the parts in a safe order. */
#include <kubefpga/agent/agent.h>

#include "parts.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/health.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>
#include <kubefpga/broker/reports.h>
#include <kubefpga/deviceplugin/deviceplugin.h>

#include <poll.h>
#include <sys/eventfd.h>

enum {
    SURVEY_INTERVAL_MS = 1000,
    SETTLING_INTERVAL_MS = 200,
    /* Offering under the flag's mode and then under the annotation's would fail early pods. */
    NODE_PATIENCE_MS = 5000,
};

struct agent {
    const struct agent_options *options;
    struct wiring wiring;
    struct deviceplugin *plugin;
    struct publisher *publisher;
    int wake_fd;
    struct error scan_failure; /* of the last scan, so that it is logged once */
};

static void survey_now(void *context)
{
    eventfd_write(((const struct agent *)context)->wake_fd, 1);
}

static void announce(const struct port_table *table, void *context)
{
    const struct agent *agent = context;

    deviceplugin_offer(agent->plugin, table);
    publisher_notify(agent->publisher, table);
}

static int check_ready(void *context, struct error *why_not)
{
    const struct agent *agent = context;
    const char *node_name = agent->options->node_name;
    AUTO(kube_cached_release)
    struct kube_cached *node = kube_informer_get(agent->wiring.node, node_name);

    if (publisher_ready(agent->publisher, why_not) < 0 ||
        deviceplugin_check(agent->plugin, why_not) < 0)
        return -1;
    return node ? 0 : error_set(why_not, "the API server has not shown node %s", node_name);
}

/* Returns how many milliseconds may pass before the next one. */
static int survey(struct agent *agent)
{
    static const struct own_node unseen = { 0 };
    const struct wiring *wiring = &agent->wiring;
    AUTO(kube_cached_release)
    struct kube_cached *cached = kube_informer_get(wiring->node, wiring->node_name);
    const struct own_node *node = cached ? cached->item : &unseen;
    struct error err = { 0 };

    if (broker_scan(wiring->broker, &err) < 0 && !text_equal(err.text, agent->scan_failure.text))
        log_error("cannot look for cards", LOG_ERROR(&err));
    agent->scan_failure = err;

    bool settling = deviceplugin_survey(agent->plugin, node->uid, node->allocatable);
    report_survey();
    return settling ? SETTLING_INTERVAL_MS : SURVEY_INTERVAL_MS;
}

static int serve(struct agent *agent, struct error *err)
{
    const struct wiring *wiring = &agent->wiring;
    int64_t started_ms = clock_monotonic_ms();
    AUTO(health_server_stop)
    struct health_server *health =
        health_server_start(agent->options->health_listen, check_ready, agent, err);

    if (!health)
        return -1;
    metrics_add_collector(gauges_collect, wiring->broker);
    while (!stop_triggered(wiring->stop)) {
        struct pollfd events[] = {
            { .fd = agent->wake_fd, .events = POLLIN },
            { .fd = stop_fd(wiring->stop), .events = POLLIN },
        };
        eventfd_t wakes;

        eventfd_read(agent->wake_fd, &wakes);
        if (clock_monotonic_ms() - started_ms >= NODE_PATIENCE_MS)
            node_fall_back_on_flag(wiring);
        poll(events, ARRAY_SIZE(events), survey(agent));
    }
    metrics_remove_collector(gauges_collect, wiring->broker);
    return 0;
}

static int run_parts(struct agent *agent, struct stop *stop, struct error *err)
{
    const struct agent_options *options = agent->options;
    struct wiring *wiring = &agent->wiring;
    const struct deviceplugin_options plugin_options = {
        .node_name = options->node_name,
        .device_plugin_directory = options->device_plugin_directory,
        .pod_resources_directory = options->pod_resources_directory,
        .warm_placement = options->warm_placement,
        .broker = wiring->broker,
        .links = wiring->links,
        .client = wiring->client,
        .stop = stop,
    };

    agent->plugin = deviceplugin_start(&plugin_options, err);
    if (!agent->plugin)
        return -1;
    /* Nothing is announced before the first survey. */
    broker_start(wiring->broker, &wiring->links);
    wiring->node = node_watch(wiring);
    agent->publisher = publisher_start(wiring);

    int result = serve(agent, err);

    stop_trigger(stop);
    broker_stop(wiring->broker);
    deviceplugin_stop(agent->plugin);
    publisher_stop(agent->publisher);
    kube_informer_stop(wiring->node);
    return result;
}

int agent_run(const struct agent_options *options, struct kube_client *client, struct stop *stop,
              struct error *err)
{
    AUTO_CLOSE int wake_fd = xeventfd();
    struct agent agent = { .options = options, .wake_fd = wake_fd };
    const struct broker_options broker_options = {
        .node_name = options->node_name,
        .root = options->root,
        .state_directory = options->state_directory,
        .reload_between_namespaces = options->reload_between_namespaces,
        .pool_rest_ms = options->pool_rest_ms,
        .stop = stop,
    };

    log_info("starting agent", LOG_TEXT("version", KUBEFPGA_VERSION),
             LOG_TEXT("node", options->node_name));
    AUTO(locality_free)
    struct locality *locality = locality_new(options->root, options->topology_file, err);
    AUTO(broker_close) struct broker *broker = locality ? broker_open(&broker_options, err) : NULL;
    if (!broker)
        return -1;

    /* Only now, since the last agent may have been writing to the store. */
    AUTO(delivery_stop)
    struct delivery *delivery = delivery_start(&options->delivery, client, survey_now, &agent, err);
    if (!delivery)
        return -1;

    AUTO(kube_events_stop)
    struct kube_events *events = kube_events_start(client, "kubefpga-agent", options->node_name);
    agent.wiring = (struct wiring){
        .node_name = options->node_name,
        .default_mode = options->mode,
        .client = client,
        .stop = stop,
        .broker = broker,
        .links = { delivery, locality, events, announce, survey_now, &agent },
    };
    return run_parts(&agent, stop, err);
}
