#include "pools.h"

#include "fleet.h"
#include "pool_plan.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/condition.h>

enum {
    UNSYNCED_RETRY_MS = 1000
};

static const struct kube_resource kube_fpga_pools = { DEVICE_API_VERSION, "fpgapools" };

/* Pools are few, so each keeps its object, from which it borrows. */
struct stored_pool {
    struct pool pool; /* first, so that a pointer to it is one to the whole */
    json_t *object;
};

/* Everything that one plan is made from, kept from changing under it. */
struct snapshot {
    const struct controller *controller;
    struct kube_cached **references;
    size_t reference_count;
    const struct pool **pools;
    size_t pool_count;
    struct pool_slot *slots;
    size_t slot_count;
};

static void *compact_pool(json_t *object, void *context)
{
    struct stored_pool *stored = xmalloc(sizeof *stored);

    (void)context;
    stored->object = json_incref(object);
    stored->pool = (struct pool){
        .name = JSON_TEXT_AT(object, "metadata", "name"),
        .interface_id = JSON_TEXT_AT(object, "spec", "interfaceId"),
        .afu_id = JSON_TEXT_AT(object, "spec", "afuId"),
        .node_selector = JSON_AT(object, "spec", "nodeSelector"),
        .replicas = (size_t)json_integer_value(JSON_AT(object, "spec", "replicas")),
    };
    return stored;
}

static void free_pool(void *item)
{
    struct stored_pool *stored = item;

    json_decref(stored->object);
    free(stored);
}

static const json_t *object_of(const struct pool *pool)
{
    return ((const struct stored_pool *)pool)->object;
}

static void on_change(const char *key, const void *before, const void *after, void *controller)
{
    (void)key, (void)before, (void)after;
    controller_pools_changed(controller);
}

struct kube_informer *pools_watch(struct controller *controller)
{
    const struct kube_informer_options options = {
        .target = { .resource = &kube_fpga_pools },
        .compact = compact_pool,
        .free_item = free_pool,
        .changed = on_change,
        .context = controller,
    };

    return kube_informer_start(controller->client, &options);
}

/* Takes over the reference, which may be NULL, and returns its item. */
static const void *keep(struct snapshot *snapshot, struct kube_cached *cached)
{
    if (!cached)
        return NULL;
    snapshot->references =
        xreallocarray(snapshot->references, snapshot->reference_count + 1, sizeof(void *));
    snapshot->references[snapshot->reference_count++] = cached;
    return cached->item;
}

static void add_pool(const char *name, const void *item, void *context)
{
    struct snapshot *snapshot = context;
    const struct pool *pool = keep(snapshot, kube_informer_get(snapshot->controller->pools, name));

    (void)item;
    if (!pool)
        return;
    snapshot->pools = xreallocarray(snapshot->pools, snapshot->pool_count + 1, sizeof(void *));
    snapshot->pools[snapshot->pool_count++] = pool;
}

static void add_slot(const char *name, const void *item, void *context)
{
    struct snapshot *snapshot = context;
    const struct controller *controller = snapshot->controller;
    const struct device *device = item;

    /* With no pool, only members that are left over matter. */
    if (snapshot->pool_count == 0 && !device->pool.name[0])
        return;
    device = keep(snapshot, kube_informer_get(fleet_informer(controller->fleet), name));
    if (!device)
        return;
    snapshot->slots =
        xreallocarray(snapshot->slots, snapshot->slot_count + 1, sizeof *snapshot->slots);
    snapshot->slots[snapshot->slot_count++] = (struct pool_slot){
        .device = device,
        .node = keep(snapshot, kube_informer_get(controller->nodes, device->node)),
    };
}

static void snapshot_release(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->reference_count; i++)
        kube_cached_release(snapshot->references[i]);
    free(snapshot->references);
    free(snapshot->pools);
    free(snapshot->slots);
}

static int compare_ages(const void *left, const void *right)
{
    const struct pool *a = *(const struct pool *const *)left;
    const struct pool *b = *(const struct pool *const *)right;
    int order = strcmp(JSON_TEXT_AT(object_of(a), "metadata", "creationTimestamp"),
                       JSON_TEXT_AT(object_of(b), "metadata", "creationTimestamp"));

    return order != 0 ? order : strcmp(a->name, b->name);
}

/* What all of a pool's members are told. */
struct orders {
    const struct pool *pool;
    const char *rejected_digests;
    const char *proven_digests;
    const struct device *trial;
};

static bool has_orders(const struct device *device, const struct orders *orders)
{
    return text_equal(device->pool.name, orders->pool->name) &&
           text_equal(device->pool.afu_id, orders->pool->afu_id) &&
           text_equal(device->pool.rejected_digests, orders->rejected_digests) &&
           text_equal(device->pool.proven_digests, orders->proven_digests) &&
           device->pool.trial == (device == orders->trial);
}

static json_t *describe_orders(const struct device *device, const struct orders *orders)
{
    return json_pack("{s:s, s:s, s:o?, s:o?, s:o?}", "name", orders->pool->name, "afuId",
                     orders->pool->afu_id, "rejectedDigests",
                     device_list_to_json(orders->rejected_digests), "provenDigests",
                     device_list_to_json(orders->proven_digests), "trial",
                     device == orders->trial ? json_true() : NULL);
}

/* `orders` is NULL to release the device. */
static int assign(const struct controller *controller, const struct device *device,
                  const struct orders *orders, struct error *err)
{
    const char *name = orders ? orders->pool->name : "";
    json_t *spec = json_pack("{s:o?}", "pool", orders ? describe_orders(device, orders) : NULL);

    if (controller_patch_spec(controller, device, spec, err) < 0)
        return -1;
    if (!text_equal(device->pool.name, name))
        log_info("set device's pool", LOG_TEXT("device", device->name), LOG_TEXT("pool", name));
    return 0;
}

static int release_leftovers(const struct snapshot *snapshot, struct error *err)
{
    for (size_t i = 0; i < snapshot->slot_count; i++) {
        const struct pool_slot *slot = &snapshot->slots[i];

        if (!slot->pool && slot->device->pool.name[0] &&
            assign(snapshot->controller, slot->device, NULL, err) < 0)
            return -1;
    }
    return 0;
}

static int assign_members(const struct snapshot *snapshot, const struct pool *pool,
                          struct error *err)
{
    struct fleet *fleet = snapshot->controller->fleet;
    AUTO_FREE char *rejected =
        fleet_builds(fleet, pool->interface_id, pool->afu_id, BUILD_REJECTED);
    AUTO_FREE char *proven = fleet_builds(fleet, pool->interface_id, pool->afu_id, BUILD_PROVEN);
    const struct orders orders = {
        .pool = pool,
        .rejected_digests = rejected,
        .proven_digests = proven,
        .trial = pool_trial_device(pool, snapshot->slots, snapshot->slot_count),
    };

    for (size_t i = 0; i < snapshot->slot_count; i++) {
        const struct pool_slot *slot = &snapshot->slots[i];

        if (slot->pool == pool && !has_orders(slot->device, &orders) &&
            assign(snapshot->controller, slot->device, &orders, err) < 0)
            return -1;
    }
    return 0;
}

/* Returns the reason of the Ready condition, and writes its message. */
static const char *explain(const struct pool *pool, const struct pool_census *census,
                           struct buffer *message)
{
    size_t others = census->held + census->in_other_pools + census->unfit;

    if (census->ready >= pool->replicas)
        return "Filled";
    if (census->troubled) {
        buffer_printf(message, "%s: %s", census->troubled->name,
                      census->troubled->unprepared_because);
        return "CannotLoad";
    }
    if (census->members + others == 0) {
        buffer_printf(message, "no selected node has a device with interface %s",
                      pool->interface_id);
        return "NoDevices";
    }
    if (census->members < pool->replicas) {
        buffer_printf(message,
                      "the selected nodes have %zu devices with this interface: %zu in this pool, "
                      "%zu held by pods, %zu in other pools, and %zu unhealthy, withheld, in "
                      "regiondevel mode or on a node that is down",
                      census->members + others, census->members, census->held,
                      census->in_other_pools, census->unfit);
        return "TooFewDevices";
    }
    return "Loading";
}

static int write_status(const struct snapshot *snapshot, const struct pool *pool, struct error *err)
{
    const struct controller *controller = snapshot->controller;
    const struct kube_target target = { &kube_fpga_pools, .name = pool->name,
                                        .subresource = "status" };
    const json_t *before = JSON_AT(object_of(pool), "status");
    struct pool_census census = pool_census(pool, snapshot->slots, snapshot->slot_count);
    AUTO_BUFFER struct buffer message = { 0 };
    struct condition ready = {
        .type = "Ready",
        .holds = census.ready >= pool->replicas,
        .reason = explain(pool, &census, &message),
    };

    ready.message = buffer_text(&message);
    json_auto_t *status =
        json_pack("{s:I, s:I, s:O, s:[o]}", "replicas", (json_int_t)census.members, "readyReplicas",
                  (json_int_t)census.ready, "observedGeneration",
                  JSON_AT(object_of(pool), "metadata", "generation"), "conditions",
                  condition_to_json(&ready, JSON_AT(before, "conditions"), clock_wall_us()));
    if (json_equal(status, before))
        return 0;

    json_auto_t *patch = json_pack("{s:O}", "status", status);
    json_auto_t *written =
        kube_merge_patch(controller->client, &target, patch, &controller->limits, err);
    return written || err->code == KUBE_NOT_FOUND ? 0 : -1;
}

int pools_reconcile(const char *key, void *context, struct error *err)
{
    const struct controller *controller = context;
    __attribute__((cleanup(snapshot_release))) struct snapshot snapshot = { .controller =
                                                                                controller };

    /* Claims are answered without this CRD, so the controller does not wait for it. */
    if (kube_informer_ready(controller->pools, err) < 0) {
        kube_queue_add_after(controller->queues[QUEUE_POOLS], key, UNSYNCED_RETRY_MS);
        return 0;
    }
    kube_informer_each(controller->pools, add_pool, &snapshot);
    kube_informer_each(fleet_informer(controller->fleet), add_slot, &snapshot);
    if (snapshot.pool_count > 0)
        qsort(snapshot.pools, snapshot.pool_count, sizeof(void *), compare_ages);
    pool_plan(snapshot.pools, snapshot.pool_count, snapshot.slots, snapshot.slot_count);

    /* A conflict means that the plan was made from a stale cache, so nothing more is written. */
    if (release_leftovers(&snapshot, err) < 0)
        return -1;
    for (size_t i = 0; i < snapshot.pool_count; i++) {
        if (assign_members(&snapshot, snapshot.pools[i], err) < 0 ||
            write_status(&snapshot, snapshot.pools[i], err) < 0)
            return -1;
    }
    return 0;
}
