#include "publisher.h"

#include "delivery.h"
#include "locality.h"
#include "status.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kube/informer.h>
#include <kubefpga/kube/queue.h>

enum {
    WORKERS = 4,
    REQUEST_TIMEOUT_MS = 10000,
    RETRY_MS = 5000,
    SENSOR_INTERVAL_MS = 10000,
};

struct publisher {
    struct agent *agent;
    char *node_selector;
    struct kube_queue *queue;
    struct kube_informer *informer;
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
    json_object_del(JSON_AT(object, "metadata"), "managedFields");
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
    publisher_notify(publisher, key);
}

/* By deleting the object, an operator says that what we remember of the port no longer holds. */
static void absorb_identity(struct port *port, const struct device *device)
{
    struct port_record *record = &port->record;

    if (record->object_uid[0] && !text_equal(record->object_uid, device->uid)) {
        record->fault = (struct fault){ 0 };
        /* Only an AOCX has a name that is not the AFU ID, which cannot vouch for it. */
        if (!text_equal(record->contents.build.store_id, record->contents.afu_id))
            record->contents.untrusted = true;
    }
    if (!record->object_uid[0])
        record->program_count += device->program_count;
    TEXT_COPY(record->object_uid, device->uid);
}

/* After a reboot the stored claim is all that is left of a grant, which must go on standing. */
static void absorb_claim(struct port *port, const struct device *device)
{
    struct claim *claim = &port->record.claim;

    if (claim->owner.uid[0] || !device->claim.uid[0] ||
        !text_equal(port->record.hold.owner.uid, device->claim.uid))
        return;
    TEXT_COPY(claim->owner.namespace, device->claim.namespace);
    TEXT_COPY(claim->owner.pod, device->claim.pod);
    TEXT_COPY(claim->owner.uid, device->claim.uid);
    TEXT_COPY(claim->container, device->claim.container);
    TEXT_COPY(claim->devices, device->claim.devices);
    TEXT_COPY(claim->claimed_at, device->claim.claimed_at);
}

/* True if there is an answer that the port did not have. */
static bool absorb_answer(struct port *port, const struct device *device)
{
    const struct claim *claim = &port->record.claim;
    struct grant grant = { .given = true };

    /* Beside any other claim, even this container's grant may be about to be cleared. */
    if (!text_equal(device->claim.claimed_at, claim->claimed_at))
        return false;
    if (!port->refusal[0] &&
        device_refuses(device, claim->owner.uid, claim->container, claim->claimed_at)) {
        TEXT_COPY(port->refusal, device->refusal.reason);
        return true;
    }
    if (!device_is_granted_to(device, claim->owner.uid, claim->container))
        return false;

    TEXT_COPY(grant.function_name, device->function.name);
    TEXT_COPY(grant.interface_id, device->function.interface_id);
    TEXT_COPY(grant.afu_id, device->function.afu_id);
    TEXT_COPY(grant.rejected_digests, device->function.rejected_digests);
    bool is_new = !port->record.grant.given;
    port->record.grant = grant;
    return is_new;
}

static void absorb_pool(struct agent *agent, struct port *port, const struct device *device)
{
    struct grant wanted = { .given = device->pool.name[0] != '\0' };

    TEXT_COPY(wanted.function_name, device->pool.name);
    TEXT_COPY(wanted.interface_id, device->interface_id);
    TEXT_COPY(wanted.afu_id, device->pool.afu_id);
    TEXT_COPY(wanted.rejected_digests, device->pool.rejected_digests);
    if (!text_equal(wanted.afu_id, port->pool.wanted.afu_id)) {
        port->pool = (struct pool_membership){ .orders_changed = true };
        if (!port->record.hold.held)
            port->prepared = (struct verdict){ 0 };
    }

    struct pool_membership *pool = &port->pool;
    bool is_news = pool->trial != device->pool.trial || pool->wanted.given != wanted.given ||
                   !text_equal(pool->proven_digests, device->pool.proven_digests) ||
                   !text_equal(pool->wanted.rejected_digests, wanted.rejected_digests);
    pool->wanted = wanted;
    pool->trial = device->pool.trial;
    TEXT_COPY(pool->proven_digests, device->pool.proven_digests);
    /* After a failed load the delay stands, or each failure would bring on the next try. */
    if (is_news && pool->failed_loads == 0) {
        pool->orders_changed = true;
        agent_wake(agent);
    }
}

static void absorb_fence(struct port *port, const struct device *device)
{
    struct move *move = &port->move;

    if (move->request[0] && !move->fenced_ms && text_equal(device->fence.request, move->request))
        move->fenced_ms = clock_monotonic_ms();
}

static struct port *find_port(struct agent *agent, const char *name, const struct device *device)
{
    for (struct port *port = agent->ports; port; port = port->next) {
        if (text_equal(port->object_name, name))
            return port;
    }
    if (!device || !device->id[0])
        return NULL;

    /* Of a card that did not come back after a reboot, which must not go on looking healthy. */
    AUTO_FREE char *expected_name = device_object_name(agent->options->node_name, device->id);
    if (!text_equal(expected_name, name))
        return NULL;
    return ports_ensure(&agent->ports, agent->options->node_name, device->id);
}

static json_t *plan_creation(const struct agent *agent, const struct port *port)
{
    const char *node = agent->options->node_name;

    if (!port->present || !agent->node_uid[0])
        return NULL;
    json_t *owner = json_pack("{s:s, s:s, s:s, s:s}", "apiVersion", "v1", "kind", "Node", "name",
                              node, "uid", agent->node_uid);
    return json_pack("{s:s, s:s, s:{s:s, s:[o]}, s:{s:s}}", "apiVersion", DEVICE_API_VERSION,
                     "kind", "FpgaDevice", "metadata", "name", port->object_name, "ownerReferences",
                     owner, "spec", "nodeName", node);
}

static json_t *plan_update(struct agent *agent, struct port *port, const struct stored *stored)
{
    const json_t *before = JSON_AT(stored->object, "status");
    int64_t now_ms = clock_monotonic_ms();

    absorb_identity(port, stored->device);
    absorb_claim(port, stored->device);
    absorb_pool(agent, port, stored->device);
    absorb_fence(port, stored->device);
    if (absorb_answer(port, stored->device))
        agent_commit(agent);

    bool refresh_sensors = now_ms - port->status_written_ms >= SENSOR_INTERVAL_MS;
    json_auto_t *status = status_describe(port, before, refresh_sensors, clock_wall_us());
    if (port->present) {
        locality_add_status(agent->locality, port->seen.pci_address, status);
        json_object_set_new(status, "bitstreams",
                            delivery_describe(agent->delivery, port->seen.interface_id,
                                              JSON_AT(before, "bitstreams")));
    }
    if (json_equal(status, before))
        return NULL;

    json_t *object = json_copy(stored->object);
    json_object_set(object, "status", status);
    port->status_written_ms = now_ms;
    return object;
}

/* The object to write, or NULL. */
static json_t *plan_write(struct agent *agent, const char *name, const struct stored *stored)
{
    LOCK_SCOPE(&agent->lock);
    struct port *port = find_port(agent, name, stored ? stored->device : NULL);

    if (!port || !agent->surveyed)
        return NULL;
    json_auto_t *object = stored ? plan_update(agent, port, stored) : plan_creation(agent, port);

    /* Every survey asks again, past the queue's backoff. A new claim does not wait, though. */
    bool backing_off = port->status_failed_ns > port->touched_ns &&
                       clock_monotonic_ns() - port->status_failed_ns < RETRY_MS * 1000000LL;
    return backing_off ? NULL : STEAL(object);
}

static void note_failure(struct agent *agent, const char *name)
{
    LOCK_SCOPE(&agent->lock);
    find_port(agent, name, NULL)->status_failed_ns = clock_monotonic_ns();
}

static int reconcile(const char *name, void *context, struct error *err)
{
    struct publisher *publisher = context;
    struct agent *agent = publisher->agent;
    const struct kube_limits limits = { REQUEST_TIMEOUT_MS, agent->stop };
    const struct kube_target collection = { .resource = &kube_fpga_devices };
    const struct kube_target status = { &kube_fpga_devices, .name = name, .subresource = "status" };

    /* Every survey asks again, so there is no need to fail and be retried. */
    if (kube_informer_ready(publisher->informer, err) < 0)
        return 0;

    AUTO(kube_cached_release)
    struct kube_cached *cached = kube_informer_get(publisher->informer, name);
    json_auto_t *object = plan_write(agent, name, cached ? cached->item : NULL);
    if (!object)
        return 0;

    json_auto_t *written = cached ? kube_update(agent->client, &status, object, &limits, err)
                                  : kube_create(agent->client, &collection, object, &limits, err);
    /* After a conflict, the watch brings the newer object and with it another try. */
    if (written || err->code == KUBE_CONFLICT)
        return 0;
    note_failure(agent, name);
    return -1;
}

struct publisher *publisher_start(struct agent *agent)
{
    struct publisher *publisher = xmalloc(sizeof *publisher);

    *publisher = (struct publisher){
        .agent = agent,
        .node_selector = xasprintf("spec.nodeName=%s", agent->options->node_name),
        .queue = kube_queue_new("devices"),
    };
    const struct kube_informer_options options = {
        .target = { &kube_fpga_devices, .field_selector = publisher->node_selector },
        .compact = compact_device,
        .free_item = free_stored,
        .changed = on_change,
        .context = publisher,
    };
    publisher->informer = kube_informer_start(agent->client, &options);
    kube_queue_start(publisher->queue, WORKERS, reconcile, publisher);
    return publisher;
}

void publisher_stop(struct publisher *publisher)
{
    kube_queue_stop(publisher->queue);
    kube_informer_stop(publisher->informer);
    kube_queue_free(publisher->queue);
    free(publisher->node_selector);
    free(publisher);
}

void publisher_notify(struct publisher *publisher, const char *object_name)
{
    kube_queue_add(publisher->queue, object_name);
}

int publisher_ready(struct publisher *publisher, struct error *why_not)
{
    return kube_informer_ready(publisher->informer, why_not);
}
