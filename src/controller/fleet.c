#include "fleet.h"

#include <kubefpga/base/map.h>
#include <kubefpga/base/text.h>

enum {
    MAX_REJECTED_DIGESTS = 16
};

struct fleet {
    struct kube_informer *informer;
    void (*changed)(const char *node, void *);
    void *context;

    pthread_mutex_t lock;
    struct map nodes;    /* devices by node */
    struct map failures; /* devices by the digest that failed on them; nearly always empty */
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

static const char *failed_digest(const struct device *device)
{
    return device ? device->failed_bitstream.payload_sha256 : "";
}

/* An index maps a key to a set of device names. "" is no key. */
static void index_add(struct map *index, const char *key, const struct device *device)
{
    struct map *names = map_get(index, key);

    if (!key[0])
        return;
    if (!names) {
        names = xcalloc(1, sizeof *names);
        map_put(index, key, names);
    }
    map_put(names, device->name, NULL);
}

static void index_remove(struct map *index, const char *key, const struct device *device)
{
    struct map *names = map_get(index, key);

    if (!names)
        return;
    map_remove(names, device->name);
    if (names->count == 0)
        free_names(map_remove(index, key));
}

static bool changes_rejections(const struct fleet *fleet, const struct device *before,
                               const struct device *after)
{
    if (!text_equal(failed_digest(before), failed_digest(after)) ||
        (before && after && before->failure_blames_file != after->failure_blames_file))
        return true;

    const char *unloaded = before ? before->bitstream.payload_sha256 : "";
    const char *loaded = after ? after->bitstream.payload_sha256 : "";
    return !text_equal(unloaded, loaded) &&
           (map_get(&fleet->failures, unloaded) || map_get(&fleet->failures, loaded));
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
        index_remove(&fleet->nodes, before->node, before);
        index_remove(&fleet->failures, failed_digest(before), before);
        fleet->changed(before->node, fleet->context);
    }
    if (after) {
        index_add(&fleet->nodes, after->node, after);
        index_add(&fleet->failures, failed_digest(after), after);
        fleet->changed(after->node, fleet->context);
    }
    /* Grants that stand on other nodes carry the list of rejected builds. */
    if (changes_rejections(fleet, before, after))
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
    map_clear(&fleet->failures, free_names);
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

struct build_census {
    const char *interface_id;
    const char *store_id;
    struct map records; /* digest to struct build_record */
    struct buffer list;
};

struct build_record {
    unsigned failure_weight;
    bool loaded;
};

static struct build_record *record_of(struct build_census *census, const struct device_build *build)
{
    struct build_record *record = map_get(&census->records, build->payload_sha256);

    if (!record) {
        record = xcalloc(1, sizeof *record);
        map_put(&census->records, build->payload_sha256, record);
    }
    return record;
}

static void count_builds(const char *key, const void *item, void *context)
{
    const struct device *device = item;
    struct build_census *census = context;

    (void)key;
    if (!text_equal(device->interface_id, census->interface_id))
        return;
    if (text_equal(device->failed_bitstream.store_id, census->store_id))
        record_of(census, &device->failed_bitstream)->failure_weight +=
            device_failure_weight(device->failure_blames_file);
    if (text_equal(device->bitstream.store_id, census->store_id))
        record_of(census, &device->bitstream)->loaded = true;
}

static void list_if_rejected(const char *digest, void *value, void *context)
{
    const struct build_record *record = value;
    struct build_census *census = context;

    if (record->failure_weight >= DEVICE_REJECTION_WEIGHT && !record->loaded &&
        device_list_count(buffer_text(&census->list)) < MAX_REJECTED_DIGESTS)
        buffer_printf(&census->list, "%s%s", census->list.length > 0 ? "," : "", digest);
}

static bool any_failure(struct fleet *fleet)
{
    LOCK_SCOPE(&fleet->lock);
    return fleet->failures.count > 0;
}

char *fleet_rejected_digests(struct fleet *fleet, const char *interface_id, const char *store_id)
{
    struct build_census census = { .interface_id = interface_id, .store_id = store_id };

    if (any_failure(fleet))
        kube_informer_each(fleet->informer, count_builds, &census);
    map_each(&census.records, list_if_rejected, &census);
    map_clear(&census.records, free);
    return buffer_take(&census.list);
}
