/* Starts the agent's parts, runs its surveys, and stops the parts in a safe order. */
#include "allocate.h"
#include "delivery.h"
#include "gauges.h"
#include "locality.h"
#include "node.h"
#include "pods.h"
#include "preference.h"
#include "publisher.h"
#include "reports.h"
#include "start.h"
#include "survey.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/health.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>

#include <poll.h>
#include <sys/eventfd.h>

enum {
    /* Offering under the flag's mode and then under the annotation's would fail early pods. */
    NODE_PATIENCE_MS = 5000
};

static void wake(void *agent)
{
    agent_wake(agent);
}

/* A file has arrived or failed to: containers may be waiting for that, and status shows it. */
static void on_delivery(void *context)
{
    struct agent *agent = context;

    LOCK_SCOPE(&agent->lock);
    pthread_cond_broadcast(&agent->changed);
    agent_wake(agent);
}

static int check_ready(void *context, struct error *why_not)
{
    struct agent *agent = context;

    if (publisher_ready(agent->publisher, why_not) < 0 ||
        kubelet_plugins_check(agent->plugins, why_not) < 0)
        return -1;

    LOCK_SCOPE(&agent->lock);
    if (!agent->node_uid[0])
        return error_set(why_not, "the API server has not shown node %s",
                         agent->options->node_name);
    return agent->surveyed ? 0 : error_set(why_not, "looking for cards");
}

static void fall_back_on_flag(struct agent *agent)
{
    LOCK_SCOPE(&agent->lock);
    if (agent->mode[0])
        return;
    log_warning("cannot read the node's mode annotation yet",
                LOG_TEXT("mode", agent->options->mode));
    TEXT_COPY(agent->mode, agent->options->mode);
}

static void survey_until_stopped(struct agent *agent)
{
    int64_t started_ms = clock_monotonic_ms();

    while (!stop_triggered(agent->stop)) {
        struct pollfd events[] = {
            { .fd = agent->wake_fd, .events = POLLIN },
            { .fd = stop_fd(agent->stop), .events = POLLIN },
        };
        eventfd_t wakes;

        eventfd_read(agent->wake_fd, &wakes);
        if (clock_monotonic_ms() - started_ms >= NODE_PATIENCE_MS)
            fall_back_on_flag(agent);
        poll(events, ARRAY_SIZE(events), survey_run(agent));
    }
}

static int start_plugins(struct agent *agent, struct error *err)
{
    const struct kubelet_handlers handlers = { preference_choose, allocate_devices, start_container,
                                               agent };

    LOCK_SCOPE(&agent->lock);
    agent->plugins =
        kubelet_plugins_start(agent->options->device_plugin_directory, "kubefpga", &handlers, err);
    return agent->plugins ? 0 : -1;
}

/* Wakes the calls that are waiting, and takes the plugins away from those who would use them. */
static struct kubelet_plugins *detach_plugins(struct agent *agent)
{
    LOCK_SCOPE(&agent->lock);
    pthread_cond_broadcast(&agent->changed);
    return STEAL(agent->plugins);
}

static void await_preparations(struct agent *agent)
{
    LOCK_SCOPE(&agent->lock);
    for (const struct port *port = agent->ports; port; port = port->next) {
        while (port->preparing)
            pthread_cond_wait(&agent->changed, &agent->lock);
    }
}

static int serve(struct agent *agent, struct error *err)
{
    AUTO(health_server_stop)
    struct health_server *health =
        health_server_start(agent->options->health_listen, check_ready, agent, err);

    if (!health)
        return -1;
    metrics_add_collector(gauges_collect, agent);
    survey_until_stopped(agent);
    metrics_remove_collector(gauges_collect, agent);
    return 0;
}

static int run_parts(struct agent *agent, struct error *err)
{
    const char *node_name = agent->options->node_name;

    reports_init();
    agent_restore(agent);
    agent->events = kube_events_start(agent->client, "kubefpga-agent", node_name);
    agent->pods = pods_start(agent->client, node_name, wake, agent);
    agent->publisher = publisher_start(agent);
    struct kube_informer *node = node_watch(agent);

    int result = start_plugins(agent, err) < 0 ? -1 : serve(agent, err);

    stop_trigger(agent->stop);
    kubelet_plugins_stop(detach_plugins(agent));
    await_preparations(agent);
    kube_informer_stop(node);
    publisher_stop(agent->publisher);
    pods_stop(agent->pods);
    kube_events_stop(agent->events);
    json_decref(agent->allocatable);
    ports_free(agent->ports);
    return result;
}

int agent_run(const struct agent_options *options, struct kube_client *client, struct stop *stop,
              struct error *err)
{
    AUTO_CLOSE int wake_fd = xeventfd();
    struct agent agent = {
        .options = options,
        .client = client,
        .stop = stop,
        .wake_fd = wake_fd,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    int result = -1;

    log_info("starting agent", LOG_TEXT("version", KUBEFPGA_VERSION),
             LOG_TEXT("node", options->node_name));
    agent.locality = locality_new(options->root, options->topology_file, err);
    if (agent.locality)
        agent.state_file = state_file_open(options->state_directory, stop, err);
    /* Only now, since the last agent may have been writing to the store. */
    if (agent.state_file)
        agent.delivery =
            delivery_start(&options->delivery, options->store, client, on_delivery, &agent, err);
    if (agent.delivery) {
        result = run_parts(&agent, err);
        delivery_stop(agent.delivery);
    }
    state_file_close(agent.state_file);
    locality_free(agent.locality);
    return result;
}
