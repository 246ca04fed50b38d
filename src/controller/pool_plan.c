#include "pool_plan.h"

#include <kubefpga/base/map.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/serving.h>

/* A pool's claims on a device, strongest first. Each is served for all pools before the next. */
enum claim_strength {
    MEMBER_LOADED,
    MEMBER_UNLOADED,
    STRANGER_LOADED,
    STRANGER_UNLOADED,
    NO_CLAIM,
};

static bool is_selected(const struct pool *pool, const struct pool_slot *slot)
{
    const char *key;
    const json_t *value;

    if (!slot->node || !text_equal(slot->device->interface_id, pool->interface_id))
        return false;
    json_object_foreach ((json_t *)pool->node_selector, key, value) {
        if (!text_equal(node_label(slot->node, key), json_text_or_empty(value)))
            return false;
    }
    return true;
}

/* For a slot that has a node. */
static bool is_fit(const struct pool_slot *slot)
{
    return node_mode_traits(slot->device->node_mode).joins_pools &&
           device_state_loads(device_state(slot->device, slot->node->down));
}

static bool awaits_trial(const struct device *device)
{
    return device->unprepared == REASON_BITSTREAM_UNTRIED;
}

/* A pod's function counts from its grant on, since the load follows. */
static bool has_function(const struct pool *pool, const struct device *device)
{
    const char *granted = device->held ? device->function.afu_id : "";

    return text_equal(granted[0] ? granted : device_function(device), pool->afu_id);
}

static enum claim_strength claim_on(const struct pool *pool, const struct pool_slot *slot)
{
    const struct device *device = slot->device;

    if (slot->pool || !is_selected(pool, slot) || !is_fit(slot))
        return NO_CLAIM;

    bool is_member =
        text_equal(device->pool.name, pool->name) && text_equal(device->pool.afu_id, pool->afu_id);
    if (has_function(pool, device))
        return is_member ? MEMBER_LOADED : STRANGER_LOADED;
    if (device->held)
        return NO_CLAIM;
    return is_member ? MEMBER_UNLOADED : STRANGER_UNLOADED;
}

/* How many members a pool has on each node. */
struct spread {
    struct map by_node; /* to a size_t */
    size_t total;
};

static size_t *members_on(struct spread *spread, const char *node)
{
    size_t *count = map_get(&spread->by_node, node);

    if (!count) {
        count = xcalloc(1, sizeof *count);
        map_put(&spread->by_node, node, count);
    }
    return count;
}

/* Takes devices round by round, so that no node gets a second before each has had its first. */
static void take(const struct pool *pool, enum claim_strength strength, struct spread *spread,
                 struct pool_slot *slots, size_t slot_count)
{
    bool passed_over = true;

    for (size_t round = 0; passed_over; round++) {
        passed_over = false;
        for (size_t i = 0; i < slot_count && spread->total < pool->replicas; i++) {
            if (claim_on(pool, &slots[i]) != strength)
                continue;
            size_t *on_node = members_on(spread, slots[i].device->node);
            if (*on_node > round) {
                passed_over = true;
                continue;
            }
            slots[i].pool = pool;
            ++*on_node;
            spread->total++;
        }
    }
}

void pool_plan(const struct pool *pools, size_t pool_count, struct pool_slot *slots,
               size_t slot_count)
{
    AUTO_FREE struct spread *spreads = xcalloc(pool_count, sizeof *spreads);

    for (enum claim_strength strength = 0; strength < NO_CLAIM; strength++) {
        for (size_t i = 0; i < pool_count; i++)
            take(&pools[i], strength, &spreads[i], slots, slot_count);
    }
    for (size_t i = 0; i < pool_count; i++)
        map_clear(&spreads[i].by_node, free);
}

struct pool_census pool_census(const struct pool *pool, const struct pool_slot *slots,
                               size_t slot_count)
{
    struct pool_census census = { 0 };

    for (const struct pool_slot *slot = slots; slot < slots + slot_count; slot++) {
        const struct device *device = slot->device;

        if (!is_selected(pool, slot))
            continue;
        if (slot->pool == pool) {
            bool ready = text_equal(device_function(device), pool->afu_id);

            census.members++;
            census.ready += ready;
            if (!ready && !census.troubled && device->unprepared_because[0] &&
                !awaits_trial(device))
                census.troubled = device;
        } else if (slot->pool) {
            census.in_other_pools++;
        } else if (!is_fit(slot)) {
            census.unfit++;
        } else if (device->held) {
            census.held++;
        }
    }
    return census;
}

const struct device *pool_trial_device(const struct pool *pool, const struct pool_slot *slots,
                                       size_t slot_count)
{
    const struct device *first = NULL;

    for (size_t i = 0; i < slot_count; i++) {
        const struct device *device = slots[i].device;

        if (slots[i].pool != pool || !awaits_trial(device) || device->held)
            continue;
        if (device->pool.trial)
            return device;
        if (!first)
            first = device;
    }
    return first;
}
