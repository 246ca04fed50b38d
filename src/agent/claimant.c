#include "claimant.h"

#include "kubelet_view.h"
#include "pods.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/map.h>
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
static bool recall_names(struct agent *agent, const char *device_id, struct owner *owner)
{
    LOCK_SCOPE(&agent->lock);
    const struct port *port = ports_find(agent->ports, device_id);

    if (!port || !port->record.hold.owner.pod[0] ||
        !text_equal(port->record.hold.owner.uid, owner->uid))
        return false;
    *owner = port->record.hold.owner;
    return true;
}

static int find_names(struct agent *agent, const char *device_id, struct owner *owner,
                      struct error *err)
{
    int64_t deadline = clock_monotonic_ms() + POD_WAIT_MS;

    while (!pods_name_owner(agent->pods, owner) && !recall_names(agent, device_id, owner)) {
        if (clock_monotonic_ms() > deadline || stop_wait(agent->stop, POD_POLL_MS))
            return error_set(err, "the kubefpga agent has not heard of this pod from the API "
                                  "server; check that the agent can reach it");
    }
    return 0;
}

int claimant_identify(struct agent *agent, const struct kubelet_request *request,
                      struct claim *claim, struct error *err)
{
    AUTO_KUBELET_VIEW struct kubelet_view view = kubelet_view_read(agent->options);

    *claim = (struct claim){ 0 };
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
        return find_names(agent, request->ids[0], &claim->owner, err);

    TEXT_COPY(claim->owner.namespace, listed->namespace);
    TEXT_COPY(claim->owner.pod, listed->pod);
    return checkpointed ? 0 : pods_fetch_uid(agent->pods, &claim->owner, err);
}
