/* Starts the agent's parts, runs its surveys, and stops the parts in a safe order. */
#include <kubefpga/agent/agent.h>

#include "parts.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/file.h>
#include <kubefpga/base/health.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>
#include <kubefpga/broker/reports.h>
#include <kubefpga/objects/labels.h>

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
    struct node node;
    struct kube_informer *own_node;
    struct front_ends front_ends;
    struct publisher *publisher;
    int wake_fd;

    /* The surveys' own. */
    int64_t started_ms;
    char ignored_mode[sizeof((struct own_node *)NULL)->annotated_mode];
    struct error scan_failure; /* of the last scan, so that it is logged once */
};

static void survey_now(void *context)
{
    eventfd_write(((const struct agent *)context)->wake_fd, 1);
}

static void announce(const struct port_table *table, void *context)
{
    const struct agent *agent = context;

    front_ends_offer(&agent->front_ends, table);
    publisher_notify(agent->publisher, table);
}

static void *compact_node(json_t *object, void *context)
{
    struct own_node *own = xcalloc(1, sizeof *own);

    (void)context;
    TEXT_COPY(own->uid, JSON_TEXT_AT(object, "metadata", "uid"));
    TEXT_COPY(own->annotated_mode,
              JSON_TEXT_AT(object, "metadata", "annotations", ANNOTATION_NODE_MODE));
    TEXT_COPY(own->runtime_version,
              JSON_TEXT_AT(object, "status", "nodeInfo", "containerRuntimeVersion"));
    own->allocatable = json_incref(JSON_AT(object, "status", "allocatable"));
    return own;
}

static void free_node(void *item)
{
    struct own_node *own = item;

    json_decref(own->allocatable);
    free(own);
}

static void on_node_change(const char *key, const void *before, const void *after, void *agent)
{
    (void)key, (void)before, (void)after;
    survey_now(agent);
}

static struct kube_informer *watch_own_node(struct agent *agent)
{
    AUTO_FREE char *selector = xasprintf("metadata.name=%s", agent->node.options.name);
    const struct kube_informer_options options = {
        .target = { &kube_nodes, .field_selector = selector },
        .compact = compact_node,
        .free_item = free_node,
        .changed = on_node_change,
        .context = agent,
    };

    return kube_informer_start(agent->node.client, &options);
}

static void report_bad_mode(const struct node *node, const struct own_node *own)
{
    const struct kube_subject subject = { "v1", "Node", NULL, node->options.name, own->uid };

    log_warning("ignoring the node's mode annotation", LOG_TEXT("value", own->annotated_mode));
    kube_events_record(node->events, &subject, KUBE_EVENT_WARNING, "InvalidFpgaMode",
                       "Ignoring " ANNOTATION_NODE_MODE "=%s: use af, region, regiondevel or dra",
                       own->annotated_mode);
}

/* A typing mistake must not move every idle card to another name, so the mode then stays. */
static void follow_mode(struct agent *agent, const struct own_node *own)
{
    const struct node *node = &agent->node;
    enum node_mode current = broker_mode(node->broker);
    enum node_mode mode = node_mode_parse(own->annotated_mode);
    const char *ignored = mode == NODE_MODE_NONE ? own->annotated_mode : "";

    if (ignored[0] && !text_equal(ignored, agent->ignored_mode))
        report_bad_mode(node, own);
    TEXT_COPY(agent->ignored_mode, ignored);

    if (!own->uid[0]) {
        if (current != NODE_MODE_NONE ||
            clock_monotonic_ms() - agent->started_ms < NODE_PATIENCE_MS)
            return;
        log_warning("cannot read the node's mode annotation yet",
                    LOG_TEXT("mode", node_mode_name(node->options.mode)));
    }
    mode = (ignored[0] ? current : mode) ?: node->options.mode;
    if (mode == current)
        return;
    log_info("mode set", LOG_TEXT("mode", node_mode_name(mode)));
    broker_step(node->broker, (struct port_event){ PORT_MODE_SET, .mode = mode },
                &(struct error){ 0 });
}

static int check_ready(void *context, struct error *why_not)
{
    const struct agent *agent = context;
    const char *node_name = agent->node.options.name;
    AUTO(kube_cached_release)
    struct kube_cached *node = kube_informer_get(agent->own_node, node_name);

    if (publisher_ready(agent->publisher, why_not) < 0 ||
        front_ends_check(&agent->front_ends, why_not) < 0)
        return -1;
    return node ? 0 : error_set(why_not, "the API server has not shown node %s", node_name);
}

/* Returns how many milliseconds may pass before the next one. */
static int survey(struct agent *agent)
{
    static const struct own_node unseen = { 0 };
    AUTO(kube_cached_release)
    struct kube_cached *cached = kube_informer_get(agent->own_node, agent->node.options.name);
    const struct own_node *own = cached ? cached->item : &unseen;
    struct error err = { 0 };

    follow_mode(agent, own);
    if (broker_scan(agent->node.broker, &err) < 0 &&
        !text_equal(err.text, agent->scan_failure.text))
        log_error("cannot look for cards", LOG_ERROR(&err));
    agent->scan_failure = err;

    bool settling = front_ends_survey(&agent->front_ends, own);
    report_survey();
    return settling ? SETTLING_INTERVAL_MS : SURVEY_INTERVAL_MS;
}

static int serve(struct agent *agent, struct error *err)
{
    AUTO(health_server_stop)
    struct health_server *health =
        health_server_start(agent->options->health_listen, check_ready, agent, err);

    if (!health)
        return -1;

    const struct usage_options *usage_options = &agent->options->usage;
    AUTO(usage_stop) struct usage *usage = NULL;
    if (usage_options->scraper && !(usage = usage_start(&agent->node, usage_options, err)))
        return -1;
    agent->started_ms = clock_monotonic_ms();
    metrics_add_collector(gauges_collect, agent->node.broker);
    while (!stop_triggered(agent->node.stop)) {
        struct pollfd events[] = {
            { .fd = agent->wake_fd, .events = POLLIN },
            { .fd = stop_fd(agent->node.stop), .events = POLLIN },
        };
        eventfd_t wakes;

        eventfd_read(agent->wake_fd, &wakes);
        poll(events, ARRAY_SIZE(events), survey(agent));
    }
    metrics_remove_collector(gauges_collect, agent->node.broker);
    return 0;
}

/* Gives its absolute path, since containers mount folders in it. */
static char *make_state_directory(const char *path, struct error *err)
{
    if (file_make_directories(path, 0700, err) < 0)
        return NULL;

    char *absolute = realpath(path, NULL);
    if (!absolute)
        error_set_errno(err, "resolve %s", path);
    return absolute;
}

int agent_run(const struct agent_options *options, struct kube_client *client, struct stop *stop,
              struct error *err)
{
    AUTO_CLOSE int wake_fd = xeventfd();
    struct agent agent = { .options = options, .wake_fd = wake_fd };
    struct node *node = &agent.node;
    AUTO_FREE char *state_directory = make_state_directory(options->node.state_directory, err);

    if (!state_directory)
        return -1;
    memory_use_few_heaps();
    *node = (struct node){
        .options = options->node,
        .client = client,
        .stop = stop,
        .announce = announce,
        .survey_now = survey_now,
        .context = &agent,
    };
    node->options.state_directory = state_directory;
    log_info("starting agent", LOG_TEXT("version", KUBEFPGA_VERSION),
             LOG_TEXT("node", options->node.name));
    AUTO(locality_free)
    struct locality *locality = locality_new(options->node.root, options->topology_file, err);
    AUTO(broker_close) struct broker *broker = locality ? broker_open(node, err) : NULL;
    /* Only now, since the last agent may have been writing to the store. */
    AUTO(delivery_stop)
    struct delivery *delivery =
        broker ? delivery_start(&options->delivery, client, survey_now, &agent, err) : NULL;
    if (!delivery)
        return -1;

    AUTO(kube_events_stop)
    struct kube_events *events = kube_events_start(client, "kubefpga-agent", options->node.name);
    node->locality = locality;
    node->broker = broker;
    node->delivery = delivery;
    node->events = events;
    if (front_ends_start(&agent.front_ends, node, options, err) < 0)
        return -1;
    agent.own_node = watch_own_node(&agent);
    agent.publisher = publisher_start(node, agent.own_node);

    int result = serve(&agent, err);

    stop_trigger(stop);
    broker_stop(broker);
    front_ends_stop(&agent.front_ends);
    publisher_stop(agent.publisher);
    kube_informer_stop(agent.own_node);
    return result;
}
