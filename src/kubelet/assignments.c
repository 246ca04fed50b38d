#include <kubefpga/kubelet/assignments.h>

#include "grpc.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

#include <podresources.pb-c.h>
#include <poll.h>

enum {
    LIST_TIMEOUT_MS = 2000,
    /* Kubelet allows 100 calls a second, shared with every other client on the node. */
    THROTTLED_RETRIES = 25,
    THROTTLED_PAUSE_MS = 20,
    MAX_CHECKPOINT_SIZE = 16 << 20,
};

static char *copy_or_empty(const char *text)
{
    return xstrdup(text ? text : "");
}

/* Adds a copy of `owner` with this device's ID. */
static void add(struct kubelet_assignments *assignments, const struct kubelet_assignment *owner,
                const char *device_id)
{
    assignments->items =
        xreallocarray(assignments->items, assignments->count + 1, sizeof *assignments->items);
    assignments->items[assignments->count++] = (struct kubelet_assignment){
        .resource = xstrdup(owner->resource),
        .device_id = xstrdup(device_id),
        .namespace = copy_or_empty(owner->namespace),
        .pod = copy_or_empty(owner->pod),
        .pod_uid = copy_or_empty(owner->pod_uid),
        .container = xstrdup(owner->container),
    };
}

static void add_listed_container(const Resources__Pod *pod, const Resources__Container *container,
                                 const char *resource_prefix, struct kubelet_assignments *out)
{
    for (size_t i = 0; i < container->n_devices; i++) {
        const Resources__Devices *devices = container->devices[i];
        const struct kubelet_assignment owner = {
            .resource = devices->resource,
            .namespace = pod->namespace_name,
            .pod = pod->name,
            .container = container->name,
        };

        if (!text_starts_with(owner.resource, resource_prefix))
            continue;
        for (size_t id = 0; id < devices->n_ids; id++)
            add(out, &owner, devices->ids[id]);
    }
}

static ProtobufCMessage *call_list(const char *socket_path, struct error *err)
{
    Resources__ListRequest request = RESOURCES__LIST_REQUEST__INIT;
    const struct grpc_call call = {
        .socket_path = socket_path,
        .method = "/v1.PodResourcesLister/List",
        .request = &request.base,
        .response_type = &resources__list__descriptor,
        .timeout_ms = LIST_TIMEOUT_MS,
    };

    for (int retries = 0;; retries++) {
        ProtobufCMessage *response = grpc_client_call(&call, err);

        if (response || err->code != GRPC_RESOURCE_EXHAUSTED || retries == THROTTLED_RETRIES)
            return response;
        poll(NULL, 0, THROTTLED_PAUSE_MS);
    }
}

int kubelet_assignments_list(const char *pod_resources_directory, const char *resource_prefix,
                             struct kubelet_assignments *out, struct error *err)
{
    AUTO_FREE char *socket_path = xasprintf("%s/kubelet.sock", pod_resources_directory);
    AUTO(grpc_message_free) ProtobufCMessage *response = call_list(socket_path, err);
    const Resources__List *list = (const Resources__List *)response;

    if (!list)
        return error_wrap(err, "list kubelet's pod resources");
    for (size_t i = 0; i < list->n_pods; i++) {
        const Resources__Pod *pod = list->pods[i];
        AUTO_FREE char *key = xasprintf("%s/%s", pod->namespace_name, pod->name);

        map_put(&out->pods, key, out);
        for (size_t container = 0; container < pod->n_containers; container++)
            add_listed_container(pod, pod->containers[container], resource_prefix, out);
    }
    return 0;
}

bool kubelet_assignments_has_pod(const struct kubelet_assignments *listed, const char *namespace,
                                 const char *name)
{
    AUTO_FREE char *key = xasprintf("%s/%s", namespace, name);

    return map_get(&listed->pods, key) != NULL;
}

static void add_checkpoint_entry(const json_t *entry, const char *resource_prefix,
                                 struct kubelet_assignments *out)
{
    const struct kubelet_assignment owner = {
        .resource = (char *)JSON_TEXT_AT(entry, "ResourceName"),
        .pod_uid = (char *)JSON_TEXT_AT(entry, "PodUID"),
        .container = (char *)JSON_TEXT_AT(entry, "ContainerName"),
    };
    const char *numa_node;
    const json_t *ids;

    if (!text_starts_with(owner.resource, resource_prefix))
        return;
    json_object_foreach (JSON_AT(entry, "DeviceIDs"), numa_node, ids) {
        for (size_t i = 0; i < json_array_size(ids); i++)
            add(out, &owner, json_text_or_empty(json_array_get(ids, i)));
    }
}

int kubelet_assignments_read_checkpoint(const char *device_plugin_directory,
                                        const char *resource_prefix,
                                        struct kubelet_assignments *out, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/kubelet_internal_checkpoint", device_plugin_directory);
    AUTO_BUFFER struct buffer text = { 0 };
    json_error_t why;

    if (file_read(path, MAX_CHECKPOINT_SIZE, &text, err) < 0)
        return -1;
    json_auto_t *checkpoint = json_loadb(text.data, text.length, 0, &why);
    if (!checkpoint)
        return error_set(err, "%s: %s", path, why.text);

    const json_t *entries = JSON_AT(checkpoint, "Data", "PodDeviceEntries");
    if (!entries)
        return error_set(err, "%s has a format that this version does not know", path);
    for (size_t i = 0; i < json_array_size(entries); i++)
        add_checkpoint_entry(json_array_get(entries, i), resource_prefix, out);
    return 0;
}

bool kubelet_assignment_same_pod(const struct kubelet_assignment *a,
                                 const struct kubelet_assignment *b)
{
    return text_equal(a->pod_uid, b->pod_uid) && text_equal(a->pod, b->pod) &&
           text_equal(a->namespace, b->namespace);
}

bool kubelet_assignments_is_contested(const struct kubelet_assignments *assignments,
                                      const char *device_id)
{
    const struct kubelet_assignment *last = NULL;

    for (size_t i = 0; i < assignments->count; i++) {
        const struct kubelet_assignment *item = &assignments->items[i];

        if (!text_equal(item->device_id, device_id))
            continue;
        if (last && !kubelet_assignment_same_pod(last, item))
            return true;
        last = item;
    }
    return false;
}

struct kubelet_assignments kubelet_assignments_take_others(struct kubelet_assignments *assignments,
                                                           const char *resource_prefix)
{
    struct kubelet_assignments others = { .items =
                                              xcalloc(assignments->count, sizeof *others.items) };
    size_t kept = 0;

    for (size_t i = 0; i < assignments->count; i++) {
        if (text_starts_with(assignments->items[i].resource, resource_prefix))
            assignments->items[kept++] = assignments->items[i];
        else
            others.items[others.count++] = assignments->items[i];
    }
    assignments->count = kept;
    return others;
}

void kubelet_assignments_remove(struct kubelet_assignments *assignments, size_t index)
{
    struct kubelet_assignment *item = &assignments->items[index];

    free(item->resource);
    free(item->device_id);
    free(item->namespace);
    free(item->pod);
    free(item->pod_uid);
    free(item->container);
    *item = assignments->items[--assignments->count];
}

void kubelet_assignments_release(struct kubelet_assignments *assignments)
{
    while (assignments->count > 0)
        kubelet_assignments_remove(assignments, assignments->count - 1);
    free(assignments->items);
    map_clear(&assignments->pods, NULL);
    *assignments = (struct kubelet_assignments){ 0 };
}
