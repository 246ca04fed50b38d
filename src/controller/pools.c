/* Gives devices to FpgaPools, and writes each pool's status. */
#include "fleet.h"
#include "jobs.h"
#include "slots.h"
#include "writes.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/condition.h>

const struct kube_resource kube_fpga_pools = { DEVICE_API_VERSION, "fpgapools" };

/* One plan, and the writes that carry it out. */
struct pass {
    const struct controller *controller;
    struct pool_slot *slots;
    size_t slot_count;
    struct error failure; /* the last */
    bool abandoned;
    bool depends_on_use; /* of other devices than members */
};

static void follow_bitstream(struct pool *pool, const struct declarations *declared)
{
    for (size_t i = 0; i < declared->count; i++) {
        if (text_equal(declared->items[i].name, pool->bitstream)) {
            pool->interface_id = declared->items[i].interface_id;
            pool->afu_id = declared->items[i].afu_id;
            pool->rollout = rollout_of(&declared->items[i], NULL);
        }
    }
    pool->file = wanted_file_named(declared, pool->interface_id, pool->bitstream);
}

/* Pools are few, so the cache keeps their objects. This borrows from those, and from `declared`. */
static struct pool pool_from_json(const json_t *object, const struct survey *survey,
                                  const struct declarations *declared)
{
    struct pool pool = {
        .object = object,
        .name = JSON_TEXT_AT(object, "metadata", "name"),
        .bitstream = json_string_value(JSON_AT(object, "spec", "bitstream")),
        .interface_id = JSON_TEXT_AT(object, "spec", "interfaceId"),
        .afu_id = JSON_TEXT_AT(object, "spec", "afuId"),
        .node_selector = JSON_AT(object, "spec", "nodeSelector"),
        .replicas = (size_t)json_integer_value(JSON_AT(object, "spec", "replicas")),
    };

    if (pool.bitstream)
        follow_bitstream(&pool, declared);
    else
        pool.file = survey_find(survey, pool.interface_id, pool.afu_id).file;
    return pool;
}

static bool any_names_bitstream(const struct kube_items *pools)
{
    for (size_t i = 0; i < pools->count; i++) {
        if (JSON_AT(pools->items[i], "spec", "bitstream"))
            return true;
    }
    return false;
}

static int compare_ages(const void *left, const void *right)
{
    const struct pool *a = left;
    const struct pool *b = right;
    int order = strcmp(JSON_TEXT_AT(a->object, "metadata", "creationTimestamp"),
                       JSON_TEXT_AT(b->object, "metadata", "creationTimestamp"));

    return order != 0 ? order : strcmp(a->name, b->name);
}

/* What all of a pool's members are told. */
struct orders {
    const struct pool *pool;
    const char *rejected_digests;
    const char *proven_digests;
};

static bool has_orders(const struct device *device, const struct orders *orders)
{
    return text_equal(device->pool.name, orders->pool->name) &&
           text_equal(device->pool.afu_id, orders->pool->afu_id) &&
           text_equal(device->pool.bitstream, orders->pool->bitstream ?: "") &&
           text_equal(device->pool.rejected_digests, orders->rejected_digests) &&
           text_equal(device->pool.proven_digests, orders->proven_digests);
}

static json_t *describe_orders(const struct orders *orders)
{
    return json_pack("{s:s, s:s, s:s?, s:o?, s:o?}", "name", orders->pool->name, "afuId",
                     orders->pool->afu_id, "bitstream", orders->pool->bitstream, "rejectedDigests",
                     device_list_to_json(orders->rejected_digests), "provenDigests",
                     device_list_to_json(orders->proven_digests));
}

/*
 * A refusal, as by a policy, holds up no other write. But a stale cache has spoilt the whole plan,
 * and a server that does not answer one write will answer none.
 */
static void note_failure(struct pass *pass, const struct error *failure)
{
    pass->failure = *failure;
    pass->abandoned = failure->code == 0 || write_was_stale(failure);
}

/* `orders` is NULL to release the device. */
static int assign(struct pass *pass, const struct device *device, const struct orders *orders)
{
    const char *name = orders ? orders->pool->name : "";
    json_t *spec = json_pack("{s:o?}", "pool", orders ? describe_orders(orders) : NULL);
    struct error failure = { 0 };

    if (write_device_spec(pass->controller, device, spec, &failure) < 0) {
        note_failure(pass, &failure);
        return -1;
    }
    if (!text_equal(device->pool.name, name))
        log_info("set device's pool", LOG_TEXT("device", device->name), LOG_TEXT("pool", name));
    return 0;
}

static void release_leftovers(struct pass *pass)
{
    for (size_t i = 0; i < pass->slot_count && !pass->abandoned; i++) {
        const struct pool_slot *slot = &pass->slots[i];

        if (!slot->pool && slot->device->pool.name[0])
            assign(pass, slot->device, NULL);
    }
}

/* A device that cannot be given to the pool leaves the plan, and `refusal` says why. */
static void assign_members(struct pass *pass, const struct pool *pool, struct error *refusal)
{
    struct fleet *fleet = pass->controller->fleet;
    AUTO_FREE char *rejected =
        fleet_builds(fleet, pool->interface_id, pool->afu_id, BUILD_REJECTED);
    AUTO_FREE char *proven = fleet_builds(fleet, pool->interface_id, pool->afu_id, BUILD_PROVEN);
    const struct orders orders = {
        .pool = pool,
        .rejected_digests = rejected,
        .proven_digests = proven,
    };

    for (size_t i = 0; i < pass->slot_count && !pass->abandoned; i++) {
        struct pool_slot *slot = &pass->slots[i];

        if (slot->pool != pool || has_orders(slot->device, &orders) ||
            assign(pass, slot->device, &orders) == 0)
            continue;
        *refusal = pass->failure;
        if (!text_equal(slot->device->pool.name, pool->name))
            slot->pool = NULL;
    }
}

/* Returns the reason of the Ready condition, and writes its message. */
static const char *explain(const struct pool *pool, const struct pool_census *census,
                           const struct error *refusal, struct buffer *message)
{
    size_t others = census->held + census->in_other_pools + census->unfit + census->reserved +
                    census->last_cards;

    if (census->ready >= pool->replicas)
        return "Filled";
    if (!pool->interface_id[0]) {
        buffer_printf(message, "there is no Bitstream named %s; create it, or name another",
                      pool->bitstream);
        return "BitstreamMissing";
    }
    if (refusal->text[0]) {
        buffer_append_text(message, refusal->text);
        return "CannotAssign";
    }
    if (census->troubled) {
        buffer_printf(message, "%s: %s", census->troubled->name, census->trouble);
        return "CannotLoad";
    }
    if (census->members + others == 0) {
        buffer_printf(message, "no selected node has a device with interface %s",
                      pool->interface_id);
        return "NoDevices";
    }
    if (census->members < pool->replicas && census->last_card) {
        buffer_printf(message,
                      "%s is the last card with function %s, which a mapping names and which "
                      "nothing would load again; add a card, or delete the mapping",
                      census->last_card->name, device_function(census->last_card));
        return "LastCard";
    }
    if (census->members < pool->replicas) {
        buffer_printf(message,
                      "the selected nodes have %zu devices with this interface: %zu in this pool, "
                      "%zu held by pods, %zu in other pools, and %zu unhealthy, withheld, in "
                      "regiondevel mode or on a node that is down",
                      census->members + others, census->members, census->held,
                      census->in_other_pools, census->unfit);
        if (census->reserved > 0)
            buffer_printf(message,
                          "; %zu more are reserved for a namespace that does not map the function, "
                          "until `kubectl fpga release`",
                          census->reserved);
        return "TooFewDevices";
    }
    return "Loading";
}

static bool selects_by_passing_label(const struct pool *pool)
{
    const char *key;
    const json_t *value;

    json_object_foreach ((json_t *)pool->node_selector, key, value) {
        if (label_passes(key))
            return true;
    }
    return false;
}

static void report(struct pass *pass, const struct pool *pool, const struct error *refusal)
{
    const json_t *object = pool->object;
    const json_t *before = JSON_AT(object, "status");
    struct pool_census census = pool_census(pool, pass->slots, pass->slot_count);
    struct error failure = { 0 };
    AUTO_BUFFER struct buffer message = { 0 };
    struct condition ready = {
        .type = "Ready",
        .holds = census.ready >= pool->replicas,
        .reason = explain(pool, &census, refusal, &message),
    };

    pass->depends_on_use |= !ready.holds || selects_by_passing_label(pool);
    ready.message = buffer_text(&message);
    json_auto_t *wanted =
        json_pack("{s:I, s:I, s:I, s:[o]}", "replicas", (json_int_t)census.members, "readyReplicas",
                  (json_int_t)census.ready, "observedGeneration",
                  json_integer_value(JSON_AT(object, "metadata", "generation")), "conditions",
                  condition_to_json(&ready, JSON_AT(before, "conditions"), clock_wall_us()));
    if (ensure_status(pass->controller, &kube_fpga_pools, "FpgaPool", object, wanted, &failure) < 0)
        note_failure(pass, &failure);
}

int pools_reconcile(const char *key, void *context, struct error *err)
{
    struct controller *controller = context;

    (void)key;
    jobs_set_settled(controller, JOB_POOLS, false);
    if (jobs_await_cache(controller, JOB_POOLS, controller->pools))
        return 0;

    AUTO_ITEMS struct kube_items cached = kube_informer_list(controller->pools);
    AUTO_DECLARATIONS struct declarations declared = { 0 };

    if (any_names_bitstream(&cached)) {
        /* Or such a pool would let go of its members whenever a controller starts. */
        if (jobs_await_cache_if_served(controller, JOB_POOLS, controller->bitstreams))
            return 0;
        declared = declarations_find(controller->bitstreams, NULL, NULL);
    }

    AUTO_FLEET_VIEW struct fleet_view fleet = fleet_view(controller->fleet, NULL);
    AUTO_SLOTS struct slots slots = slots_of(&fleet, NULL);
    struct pass pass = { controller, slots.items, .slot_count = slots.count };
    AUTO_FREE struct pool *pools = xcalloc(cached.count, sizeof *pools);
    AUTO_SURVEY struct survey survey = fleet_survey(controller->fleet);

    if (cached.count > 0)
        slots_weigh(&slots, controller, &survey);
    for (size_t i = 0; i < cached.count; i++)
        pools[i] = pool_from_json(cached.items[i], &survey, &declared);
    qsort(pools, cached.count, sizeof *pools, compare_ages);
    pool_plan(pools, cached.count, slots.items, slots.count);
    release_leftovers(&pass);
    for (size_t i = 0; i < cached.count && !pass.abandoned; i++) {
        struct error refusal = { 0 };

        assign_members(&pass, &pools[i], &refusal);
        if (!pass.abandoned)
            report(&pass, &pools[i], &refusal);
    }
    jobs_set_settled(controller, JOB_POOLS, !pass.depends_on_use && !pass.failure.text[0]);
    *err = pass.failure;
    return err->text[0] ? -1 : 0;
}
