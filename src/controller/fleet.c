#include "fleet.h"

struct fleet {
    struct kube_informer *informer;
    void (*changed)(const char *node, void *);
    void *context;

    pthread_mutex_t lock;
    struct map nodes; /* a node's name to the set of its devices' names */
    struct builds builds;
};

static void *compact_device(json_t *object, void *context)
{
    (void)context;
    return device_from_json(object);
}

static void free_device(void *device)
{
    device_free(device);
}

static void free_names(void *names)
{
    map_clear(names, NULL);
    free(names);
}

static void index_add(struct fleet *fleet, const struct device *device)
{
    struct map *names = map_get(&fleet->nodes, device->node) ?: xcalloc(1, sizeof *names);

    map_put(&fleet->nodes, device->node, names);
    map_put(names, device->name, NULL);
}

static void index_remove(struct fleet *fleet, const struct device *device)
{
    struct map *names = map_get(&fleet->nodes, device->node);

    map_remove(names, device->name);
    if (names->count == 0)
        free_names(map_remove(&fleet->nodes, device->node));
}

static void announce_node(const char *node, void *names, void *context)
{
    const struct fleet *fleet = context;

    (void)names;
    fleet->changed(node, fleet->context);
}

static void on_change(const char *key, const void *old_item, const void *new_item, void *context)
{
    const struct device *before = old_item;
    const struct device *after = new_item;
    struct fleet *fleet = context;

    (void)key;
    LOCK_SCOPE(&fleet->lock);
    if (before) {
        index_remove(fleet, before);
        fleet->changed(before->node, fleet->context);
    }
    if (after) {
        index_add(fleet, after);
        fleet->changed(after->node, fleet->context);
    }
    /* Grants that stand on other nodes carry the list of rejected builds. */
    if (builds_update(&fleet->builds, before, after))
        map_each(&fleet->nodes, announce_node, fleet);
}

struct fleet *fleet_start(struct kube_client *client, void (*changed)(const char *node, void *),
                          void *context)
{
    struct fleet *fleet = xmalloc(sizeof *fleet);
    const struct kube_informer_options options = {
        .target = { .resource = &kube_fpga_devices },
        .compact = compact_device,
        .free_item = free_device,
        .changed = on_change,
        .context = fleet,
    };

    *fleet = (struct fleet){
        .changed = changed,
        .context = context,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    fleet->informer = kube_informer_start(client, &options);
    return fleet;
}

void fleet_stop(struct fleet *fleet)
{
    kube_informer_stop(fleet->informer);
    map_clear(&fleet->nodes, free_names);
    builds_release(&fleet->builds);
    free(fleet);
}

struct kube_informer *fleet_informer(const struct fleet *fleet)
{
    return fleet->informer;
}

struct gathering {
    struct kube_informer *informer;
    struct node_devices devices;
};

static void gather_device(const char *name, void *value, void *context)
{
    struct gathering *gathering = context;
    struct node_devices *devices = &gathering->devices;
    struct kube_cached *cached = kube_informer_get(gathering->informer, name);

    (void)value;
    if (!cached)
        return;
    devices->references[devices->count] = cached;
    devices->items[devices->count++] = cached->item;
}

struct node_devices fleet_node_devices(struct fleet *fleet, const char *node)
{
    struct gathering gathering = { .informer = fleet->informer };

    LOCK_SCOPE(&fleet->lock);
    const struct map *names = map_get(&fleet->nodes, node);
    if (names) {
        gathering.devices.items = xcalloc(names->count, sizeof(void *));
        gathering.devices.references = xcalloc(names->count, sizeof(void *));
        map_each(names, gather_device, &gathering);
    }
    return gathering.devices;
}

void node_devices_release(struct node_devices *devices)
{
    for (size_t i = 0; i < devices->count; i++)
        kube_cached_release(devices->references[i]);
    free(devices->references);
    free(devices->items);
}

static void copy_name(const char *node, void *names, void *list)
{
    (void)names;
    json_array_append_new(list, json_string(node));
}

static json_t *node_names(struct fleet *fleet)
{
    json_t *list = json_array();

    LOCK_SCOPE(&fleet->lock);
    map_each(&fleet->nodes, copy_name, list);
    return list;
}

void fleet_each_node(struct fleet *fleet, fleet_node_visitor *visit, void *context)
{
    json_auto_t *names = node_names(fleet);

    for (size_t i = 0; i < json_array_size(names); i++) {
        AUTO_NODE_DEVICES struct node_devices devices =
            fleet_node_devices(fleet, json_string_value(json_array_get(names, i)));

        visit(&devices, context);
    }
}

char *fleet_builds(struct fleet *fleet, const char *interface_id, const char *store_id,
                   enum build_verdict verdict)
{
    LOCK_SCOPE(&fleet->lock);
    return builds_list(&fleet->builds, interface_id, store_id, verdict);
}
