/* Who is starting on some ports. Kubelet's call does not say; its records do. */
#include "plugin.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>

enum {
    POD_WAIT_MS = 10000, /* for the watch to show a pod that kubelet knows already */
    POD_POLL_MS = 10,
};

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
           kubelet_assignment_same_pod(a, b);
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

/* Nothing tells the second pod's start from the first one's restart, so both are refused. */
static int check_uncontested(const struct kubelet_view *view, const struct kubelet_request *request,
                             struct error *err)
{
    for (size_t i = 0; i < request->count; i++) {
        if (kubelet_view_is_contested(view, request->ids[i]))
            return error_set(err,
                             "kubelet has given FPGA device %s to two pods at once; delete the one "
                             "that has not started, and create it again",
                             request->ids[i]);
    }
    return 0;
}

int claimant_find(const struct deviceplugin *plugin, const struct kubelet_request *request,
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
    if (check_uncontested(&view, request, err) < 0)
        return -1;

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
