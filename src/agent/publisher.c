#include "parts.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/map.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kube/queue.h>
#include <kubefpga/port/stored.h>

enum {
    WORKERS = 4,
    REQUEST_TIMEOUT_MS = 10000,
    RETRY_MS = 5000,
    SENSOR_INTERVAL_MS = 10000,
    /* A write carries all of a status, so a long report on Bitstreams slows the sensors' down. */
    REPORTS_PER_SENSOR_INTERVAL = 50,
};

/* Of one object. Only the worker that has its name touches it. */
struct writes {
    int64_t written_ms;
    int64_t failed_ms;
    uint64_t failed_for; /* the port's touched_in then */
    /* When its status.bitstreams was last found to be current. */
    uint64_t description_version;
    char object_version[32];
};

struct publisher {
    const struct node *node;
    struct kube_informer *own_node;
    char *node_selector;
    struct kube_queue *queue;
    struct kube_informer *informer;
    _Atomic bool surveyed; /* until then, nothing that the broker says of a port is current */

    pthread_mutex_t lock;
    struct map writes; /* by object name */
};

/* A node has few devices, so the whole object is kept for writing back. */
struct stored {
    struct device *device;
    json_t *object;
};

static void *compact_device(json_t *object, void *context)
{
    struct stored *stored = xmalloc(sizeof *stored);

    (void)context;
    *stored = (struct stored){ device_from_json(object), json_incref(object) };
    return stored;
}

static void free_stored(void *item)
{
    struct stored *stored = item;

    device_free(stored->device);
    json_decref(stored->object);
    free(stored);
}

static void on_change(const char *key, const void *before, const void *after, void *publisher)
{
    (void)before, (void)after;
    kube_queue_add(((struct publisher *)publisher)->queue, key);
}

static struct writes *find_writes(struct publisher *publisher, const char *name)
{
    LOCK_SCOPE(&publisher->lock);
    struct writes *writes = map_get(&publisher->writes, name) ?: xcalloc(1, sizeof *writes);

    map_put(&publisher->writes, name, writes);
    return writes;
}

/* Has the broker take in the object, and gives the port as it is then. False if it has none. */
static bool exchange(const struct node *node, const char *name, const struct stored *stored,
                     struct port *port)
{
    bool is_known = broker_copy_port(node->broker, name, port);

    if (!stored)
        return is_known;

    const char *id = is_known ? port->seen.id : stored->device->id;
    AUTO_FREE char *expected_name = device_object_name(node->options.name, id);
    if (!text_equal(expected_name, name))
        return false;
    broker_step(node->broker,
                (struct port_event){ PORT_STORED, .id = id, .stored = stored->device,
                                     .details = device_details_from_json(stored->object) },
                &(struct error){ 0 });
    return broker_copy_port(node->broker, name, port);
}

static json_t *plan_creation(const struct publisher *publisher, const struct port *port)
{
    const char *node_name = publisher->node->options.name;
    AUTO(kube_cached_release)
    struct kube_cached *node = kube_informer_get(publisher->own_node, node_name);

    if (!port->present || !node)
        return NULL;
    json_t *owner = json_pack("{s:s, s:s, s:s, s:s}", "apiVersion", "v1", "kind", "Node", "name",
                              node_name, "uid", ((const struct own_node *)node->item)->uid);
    return json_pack("{s:s, s:s, s:{s:s, s:[o]}, s:{s:s, s:o*}}", "apiVersion", DEVICE_API_VERSION,
                     "kind", "FpgaDevice", "metadata", "name", port->object_name, "ownerReferences",
                     owner, "spec", "nodeName", node_name, "cordoned",
                     port->cordon_wanted ? json_true() : NULL);
}

/* Which port says what the node has of one interface's Bitstreams. */
struct reporter {
    char object_name[sizeof((struct port *)NULL)->object_name]; /* "" if no port is present */
    bool has_reported;
};

/* The first that does so already, or else the first, so that it changes only when one has gone. */
static struct reporter find_reporter(const struct publisher *publisher, const char *interface_id)
{
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(publisher->node->broker);
    struct reporter reporter = { 0 };

    PORTS_EACH (port, &table) {
        if (!port->present || !text_equal(port->seen.interface_id, interface_id))
            continue;

        AUTO(kube_cached_release)
        struct kube_cached *cached = kube_informer_get(publisher->informer, port->object_name);

        reporter.has_reported = cached && ((const struct stored *)cached->item)->device->bitstreams;
        if (reporter.has_reported || !reporter.object_name[0])
            TEXT_COPY(reporter.object_name, port->object_name);
        if (reporter.has_reported)
            break;
    }
    return reporter;
}

static json_t *describe_bitstreams(struct delivery *delivery, const struct port *port,
                                   const struct stored *stored, struct writes *writes)
{
    json_t *before = JSON_AT(stored->object, "status", "bitstreams");
    uint64_t version = delivery_description_version(delivery);

    if (version == writes->description_version &&
        text_equal(stored->device->resource_version, writes->object_version) &&
        text_equal(stored->device->interface_id, port->seen.interface_id))
        return json_incref(before);

    json_t *now = delivery_describe(delivery, port->seen.interface_id, before);
    if (now == before || json_equal(now, before)) {
        writes->description_version = version;
        TEXT_COPY(writes->object_version, stored->device->resource_version);
    }
    return now;
}

static void add_bitstreams(json_t *status, const struct publisher *publisher,
                           const struct port *port, const struct stored *stored,
                           struct writes *writes)
{
    const json_t *before = JSON_AT(stored->object, "status");
    const struct reporter reporter = find_reporter(publisher, JSON_TEXT_AT(status, "interfaceId"));

    if (port->present && text_equal(reporter.object_name, port->object_name)) {
        json_object_set_new(status, "bitstreams",
                            describe_bitstreams(publisher->node->delivery, port, stored, writes));
    } else if (!port->present && reporter.object_name[0] && !reporter.has_reported &&
               stored->device->bitstreams) {
        /* Until another has taken over, or the node would seem to have lost its files. */
        json_object_set(status, "bitstreams", JSON_AT(before, "bitstreams"));
        json_object_set(status, "storedFunctions", JSON_AT(before, "storedFunctions"));
    }
}

static json_t *plan_update(const struct publisher *publisher, const struct port *port,
                           const struct stored *stored, struct writes *writes, int64_t now_ms)
{
    const struct node *node = publisher->node;
    const json_t *before = JSON_AT(stored->object, "status");
    int64_t report_count = (int64_t)json_array_size(JSON_AT(before, "bitstreams"));
    int64_t sensor_interval_ms =
        SENSOR_INTERVAL_MS * (1 + report_count / REPORTS_PER_SENSOR_INTERVAL);
    bool refresh_sensors = now_ms - writes->written_ms >= sensor_interval_ms;
    json_auto_t *status = port_status(port, before, refresh_sensors, clock_wall_us());

    add_bitstreams(status, publisher, port, stored, writes);
    if (port->present) {
        locality_add_status(node->locality, port->seen.pci_address, status);
        json_object_set_new(status, "storedFunctions",
                            delivery_describe_store(node->delivery, port->seen.interface_id,
                                                    JSON_AT(before, "storedFunctions")));
    }
    if (json_equal(status, before))
        return NULL;

    json_t *object = json_copy(stored->object);
    json_object_set(object, "status", status);
    return object;
}

static int reconcile(const char *name, void *context, struct error *err)
{
    struct publisher *publisher = context;
    const struct node *node = publisher->node;
    const struct kube_limits limits = { REQUEST_TIMEOUT_MS, node->stop };
    const struct kube_target collection = { .resource = &kube_fpga_devices };
    const struct kube_target status = { &kube_fpga_devices, .name = name, .subresource = "status" };
    struct port port;

    /* Every survey asks again, so there is no need to fail and be retried. */
    if (!publisher->surveyed || kube_informer_ready(publisher->informer, err) < 0)
        return 0;

    AUTO(kube_cached_release)
    struct kube_cached *cached = kube_informer_get(publisher->informer, name);
    if (!exchange(node, name, cached ? cached->item : NULL, &port))
        return 0;

    /* A survey asks past the queue's backoff, so there is one here. A new claim does not wait. */
    struct writes *writes = find_writes(publisher, name);
    int64_t now_ms = clock_monotonic_ms();
    if (writes->failed_ms && now_ms - writes->failed_ms < RETRY_MS &&
        writes->failed_for == port.touched_in)
        return 0;

    json_auto_t *object = cached ? plan_update(publisher, &port, cached->item, writes, now_ms)
                                 : plan_creation(publisher, &port);
    if (!object)
        return 0;

    json_auto_t *written = cached ? kube_update(node->client, &status, object, &limits, err)
                                  : kube_create(node->client, &collection, object, &limits, err);
    writes->written_ms = now_ms;
    /* After a conflict, the watch brings the newer object and with it another try. */
    if (written || err->code == KUBE_CONFLICT)
        return 0;
    writes->failed_ms = clock_monotonic_ms();
    writes->failed_for = port.touched_in;
    return -1;
}

struct publisher *publisher_start(const struct node *node, struct kube_informer *own_node)
{
    struct publisher *publisher = xmalloc(sizeof *publisher);

    *publisher = (struct publisher){
        .node = node,
        .own_node = own_node,
        .node_selector = xasprintf("spec.nodeName=%s", node->options.name),
        .queue = kube_queue_new("devices"),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    const struct kube_informer_options options = {
        .target = { &kube_fpga_devices, .field_selector = publisher->node_selector },
        .compact = compact_device,
        .free_item = free_stored,
        .changed = on_change,
        .context = publisher,
    };
    publisher->informer = kube_informer_start(node->client, &options);
    kube_queue_start(publisher->queue, WORKERS, reconcile, publisher);
    return publisher;
}

void publisher_stop(struct publisher *publisher)
{
    kube_queue_stop(publisher->queue);
    kube_informer_stop(publisher->informer);
    kube_queue_free(publisher->queue);
    map_clear(&publisher->writes, free);
    free(publisher->node_selector);
    free(publisher);
}

void publisher_notify(struct publisher *publisher, const struct port_table *table)
{
    AUTO_ITEMS struct kube_items stored = kube_informer_list(publisher->informer);

    if (!table->publishable)
        return;
    publisher->surveyed = true;
    PORTS_EACH (port, table)
        kube_queue_add(publisher->queue, port->object_name);
    /* Also those whose card has not come back after a reboot. */
    for (size_t i = 0; i < stored.count; i++) {
        const struct device *device = ((const struct stored *)stored.items[i])->device;

        if (!port_find(table, device->id))
            kube_queue_add(publisher->queue, device->name);
    }
}

int publisher_ready(struct publisher *publisher, struct error *why_not)
{
    return kube_informer_ready(publisher->informer, why_not);
}
