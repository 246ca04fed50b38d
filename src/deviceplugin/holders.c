/* Who has which port, and who is starting on it. Kubelet's calls do not say; its records do. */
#include "plugin.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/mapping/resource.h>

#include <errno.h>
#include <stdio.h>

enum {
    POD_WAIT_MS = 10000, /* for the watch to show a pod that kubelet knows already */
    POD_POLL_MS = 10,
};

struct kubelet_view kubelet_view_read(const struct deviceplugin *plugin)
{
    const struct deviceplugin_options *options = &plugin->options;
    struct kubelet_view view = { 0 };

    view.list_answered = kubelet_assignments_list(options->pod_resources_directory, RESOURCE_PREFIX,
                                                  &view.listed, &view.list_failure) == 0;
    view.checkpoint_read =
        kubelet_assignments_read_checkpoint(options->device_plugin_directory, RESOURCE_PREFIX,
                                            &view.checkpointed, &view.checkpoint_failure) == 0;
    return view;
}

void kubelet_view_release(struct kubelet_view *view)
{
    kubelet_assignments_release(&view->listed);
    kubelet_assignments_release(&view->checkpointed);
}

static const struct kubelet_assignment *find_device(const struct kubelet_assignments *assignments,
                                                    const char *device_id)
{
    for (size_t i = 0; i < assignments->count; i++) {
        if (text_equal(assignments->items[i].device_id, device_id))
            return &assignments->items[i];
    }
    return NULL;
}

static void find_holder(struct pods *pods, const struct kubelet_view *view,
                        const struct port_table *table, const struct port *port,
                        struct holder_report *report)
{
    const char *id = port_representative(table, port)->seen.id;
    const struct hold before = { port->holder != HOLDER_FREE, port->owner, port->reserved_ms };
    struct hold_evidence evidence = {
        .now_ms = clock_monotonic_ms(),
        .list_answered = view->list_answered,
        .listed = find_device(&view->listed, id),
        .checkpointed = find_device(&view->checkpointed, id),
        .owner_state = pods_state(pods, port->owner.uid),
        .may_hide_init_container = !view->checkpoint_read && pods_await_init_container(pods),
    };

    if (evidence.checkpointed)
        evidence.checkpointed_state = pods_state(pods, evidence.checkpointed->pod_uid);
    report->id = port->seen.id;
    report->hold = hold_update(before, &evidence);
    report->resource = hold_resource(&evidence, port->resource);
    if (!report->hold.owner.pod[0])
        pods_name_owner(pods, &report->hold.owner);
}

/* A device that kubelet has given out under another plugin's ID may be any of our ports. */
static const struct kubelet_assignment *find_foreign(struct pods *pods,
                                                     const struct kubelet_assignments *given,
                                                     const struct port_table *table,
                                                     const struct port *port)
{
    for (size_t i = 0; i < given->count; i++) {
        const struct kubelet_assignment *item = &given->items[i];
        struct resource_ids ids;

        if (!port_find(table, item->device_id) && resource_parse(item->resource, &ids) &&
            text_equal(ids.interface_id, port->seen.interface_id) &&
            pods_state(pods, item->pod_uid) != POD_ENDED)
            return item;
    }
    return NULL;
}

static void check_foreign(struct pods *pods, const struct kubelet_view *view,
                          const struct port_table *table, const struct port *port,
                          struct holder_report *report)
{
    const struct kubelet_assignment *foreign =
        find_foreign(pods, &view->listed, table, port)
            ?: find_foreign(pods, &view->checkpointed, table, port);

    if (!foreign) {
        if (port->offer == OFFER_WITHHELD && !view->list_answered)
            TEXT_COPY(report->withheld_because, port->offered.message);
        return;
    }

    AUTO_FREE char *pod = foreign->pod[0] ? xasprintf("%s/%s", foreign->namespace, foreign->pod)
                                          : xasprintf("with UID %s", foreign->pod_uid);
    snprintf(report->withheld_because, sizeof report->withheld_because,
             "pod %s has %s as device %s from another device plugin, which may be this card; the "
             "port is offered once no such pod is left on the node",
             pod, foreign->resource, foreign->device_id);
}

static void report_withheld(const struct node *node, const char *node_uid,
                            const struct holder_report *report)
{
    const struct kube_subject subject = { "v1", "Node", NULL, node->options.name, node_uid };

    log_warning("withholding port", LOG_TEXT("device", report->id),
                LOG_TEXT("reason", report->withheld_because));
    kube_events_record(node->events, &subject, KUBE_EVENT_WARNING, "FpgaWithheld", "Device %s: %s",
                       report->id, report->withheld_because);
}

/* A kubelet that has no checkpoint has given out nothing, and the list lacks init containers. */
static bool shows_every_holder(struct pods *pods, const struct kubelet_view *view)
{
    return view->checkpoint_read || view->checkpoint_failure.code == ENOENT ||
           (view->list_answered && !pods_await_init_container(pods));
}

/* After an Allocate or a pod's end, kubelet's records follow within moments. */
static bool is_settling(struct pods *pods, const struct hold *hold)
{
    return hold->held && (hold->reserved_ms > 0 || pods_state(pods, hold->owner.uid) == POD_ENDED);
}

bool deviceplugin_survey(struct deviceplugin *plugin, const char *node_uid,
                         const json_t *allocatable)
{
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(plugin->node->broker);
    AUTO_FREE struct holder_report *reports = xcalloc(table.count, sizeof *reports);
    AUTO_KUBELET_VIEW struct kubelet_view view = { 0 };
    bool settling = false;

    if (!table.scanned)
        return false;
    if (table.count > 0)
        view = kubelet_view_read(plugin);
    for (size_t i = 0; i < table.count; i++) {
        const struct port *port = &table.ports[i];

        find_holder(plugin->pods, &view, &table, port, &reports[i]);
        check_foreign(plugin->pods, &view, &table, port, &reports[i]);
        if (reports[i].withheld_because[0] && port->offer != OFFER_WITHHELD)
            report_withheld(plugin->node, node_uid, &reports[i]);
        settling |= port->move.request[0] ||
                    (view.list_answered && is_settling(plugin->pods, &reports[i].hold));
    }

    AUTO_ITEMS struct kube_items arriving = pods_unadmitted(plugin->pods);
    const struct holder_survey survey = {
        .reports = reports,
        .count = table.count,
        .complete = shows_every_holder(plugin->pods, &view),
        .pods_arriving = arriving.count > 0,
        .allocatable = allocatable,
    };
    broker_step(plugin->node->broker,
                (struct port_event){ PORT_SURVEYED, .since = table.version, .survey = &survey },
                &(struct error){ 0 });

    /* Last, so that a slow API server never delays what kubelet is offered. */
    PORTS_EACH (port, &table)
        pods_settle(plugin->pods, port->owner.uid);
    for (size_t i = 0; i < view.checkpointed.count; i++)
        pods_settle(plugin->pods, view.checkpointed.items[i].pod_uid);
    return settling;
}

static void append_id(const char *id, void *value, void *context)
{
    struct buffer *list = context;

    (void)value;
    buffer_printf(list, "%s%s", list->length > 0 ? "," : "", id);
}

/* Kubelet's order changes from call to call. */
static void list_devices(const struct kubelet_request *request, struct claim *claim)
{
    AUTO_BUFFER struct buffer list = { 0 };
    struct map sorted = { 0 };

    for (size_t i = 0; i < request->count; i++)
        map_put(&sorted, request->ids[i], NULL);
    map_each(&sorted, append_id, &list);
    map_clear(&sorted, NULL);
    TEXT_COPY(claim->devices, buffer_text(&list));
}

static bool same_container(const struct kubelet_assignment *a, const struct kubelet_assignment *b)
{
    return text_equal(a->resource, b->resource) && text_equal(a->container, b->container) &&
           text_equal(a->pod_uid, b->pod_uid) && text_equal(a->pod, b->pod) &&
           text_equal(a->namespace, b->namespace);
}

static bool has_exactly(const struct kubelet_assignments *given,
                        const struct kubelet_assignment *container, const char *devices)
{
    size_t count = 0;

    for (size_t i = 0; i < given->count; i++) {
        if (!same_container(&given->items[i], container))
            continue;
        if (!device_list_has(devices, given->items[i].device_id))
            return false;
        count++;
    }
    return count == device_list_count(devices);
}

/*
 * The container that has just these devices. Where an init container passes them on there are
 * several, which the resolver has made ask for one function; the first by name stands for all.
 */
static const struct kubelet_assignment *find_container(const struct kubelet_assignments *given,
                                                       const char *resource, const char *devices)
{
    const struct kubelet_assignment *found = NULL;

    for (size_t i = 0; i < given->count; i++) {
        const struct kubelet_assignment *item = &given->items[i];

        if (text_equal(item->resource, resource) && has_exactly(given, item, devices) &&
            (!found || strcmp(item->container, found->container) < 0))
            found = item;
    }
    return found;
}

/* The port's record may have the names where the API server is out of reach. */
static bool recall_names(const struct deviceplugin *plugin, const char *device_id,
                         struct owner *owner)
{
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(plugin->node->broker);
    const struct port *port = port_find(&table, device_id);

    if (!port || !port->owner.pod[0] || !text_equal(port->owner.uid, owner->uid))
        return false;
    *owner = port->owner;
    return true;
}

static int find_names(const struct deviceplugin *plugin, const char *device_id, struct owner *owner,
                      struct error *err)
{
    int64_t deadline = clock_monotonic_ms() + POD_WAIT_MS;

    while (!pods_name_owner(plugin->pods, owner) && !recall_names(plugin, device_id, owner)) {
        if (clock_monotonic_ms() > deadline || stop_wait(plugin->node->stop, POD_POLL_MS))
            return error_set(err, "the kubefpga agent has not heard of this pod from the API "
                                  "server; check that the agent can reach it");
    }
    return 0;
}

int holders_find_claimant(const struct deviceplugin *plugin, const struct kubelet_request *request,
                          struct claim *claim, struct error *err)
{
    AUTO_KUBELET_VIEW struct kubelet_view view = kubelet_view_read(plugin);

    list_devices(request, claim);
    const struct kubelet_assignment *listed =
        find_container(&view.listed, request->resource, claim->devices);
    const struct kubelet_assignment *checkpointed =
        find_container(&view.checkpointed, request->resource, claim->devices);

    /* The checkpoint alone might name an init container where the list would name the app. */
    if (!view.list_answered)
        return error_set(err, "the kubefpga agent cannot tell which container is starting: %s",
                         view.list_failure.text);
    const struct kubelet_assignment *container = listed ? listed : checkpointed;
    if (!container)
        return error_set(err, "kubelet does not say which container has FPGA device %s",
                         claim->devices);

    TEXT_COPY(claim->container, container->container);
    if (checkpointed)
        TEXT_COPY(claim->owner.uid, checkpointed->pod_uid);
    if (!listed)
        return find_names(plugin, request->ids[0], &claim->owner, err);

    TEXT_COPY(claim->owner.namespace, listed->namespace);
    TEXT_COPY(claim->owner.pod, listed->pod);
    return checkpointed ? 0 : pods_fetch_uid(plugin->pods, &claim->owner, err);
}
