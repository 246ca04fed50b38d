#include "pool_plan.h"

#include <kubefpga/base/map.h>
#include <kubefpga/base/text.h>

#include <stdio.h>

/*
 * A pool's claims on a device, strongest first. Each is served for all pools before the next.
 * A download is waited for rather than a mapped function overwritten.
 */
enum claim_strength {
    MEMBER_LOADED,
    MEMBER_UNLOADED,
    STRANGER_LOADED,
    SPARE,
    SPARE_RESERVED, /* it would serve one namespace only */
    MEMBER_AWAITING_FILE,
    SPARE_AWAITING_FILE,
    MAPPED,
    MAPPED_AWAITING_FILE,
    /* These are of no use until the file comes, but let the agent say what is wrong. */
    MEMBER_WITHOUT_FILE,
    SPARE_WITHOUT_FILE,
    MAPPED_WITHOUT_FILE,
    NO_CLAIM,
};

static bool is_selected(const struct pool *pool, const struct pool_slot *slot)
{
    const char *key;
    const json_t *value;

    if (!slot->node || !pool->interface_id[0] ||
        !text_equal(slot->device->interface_id, pool->interface_id))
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

/* The modes of the mappings whose pods can get a pool's member on this device. */
static unsigned served_modes(const struct device *device)
{
    struct mode_traits traits = node_mode_traits(device->node_mode);

    if (traits.by_claims)
        return POOL_MODE(MAPPING_MODE_AF) | POOL_MODE(MAPPING_MODE_REGION) |
               POOL_MODE(MAPPING_MODE_FUNCTION);
    return POOL_MODE(traits.names_function ? MAPPING_MODE_AF : MAPPING_MODE_REGION);
}

unsigned pool_modes_in(const struct catalog_view *namespace, const char *interface_id,
                       const char *afu_id)
{
    unsigned modes = 0;

    for (size_t i = 0; i < namespace->count; i++) {
        const struct mapping *mapping = namespace->mappings[i];

        if (mapping_gives(mapping, mapping->mode, interface_id, afu_id) &&
            catalog_view_is_usable(namespace, mapping))
            modes |= POOL_MODE(mapping->mode);
    }
    return modes;
}

/* A card that is reserved helps only a namespace whose pods can ask for the function there. */
static bool serves_tenant(const struct pool *pool, const struct pool_slot *slot)
{
    return !slot->tenant || (served_modes(slot->device) &
                             pool_modes_in(slot->tenant, pool->interface_id, pool->afu_id));
}

/* Any build of a pool's Bitstream counts, whatever its ID. Another's with the same ID does not. */
static bool is_pools_function(const struct pool *pool, const char *afu_id, const char *bitstream)
{
    return pool->bitstream ? text_equal(bitstream, pool->bitstream)
                           : text_equal(afu_id, pool->afu_id);
}

static bool holds_function(const struct pool *pool, const struct device *device)
{
    /* The same file may have been loaded by hand, or under another Bitstream's name. */
    for (size_t i = 0; i < pool->rollout.count; i++) {
        if (text_equal(device->bitstream.sha256, pool->rollout.builds[i].sha256))
            return true;
    }
    return is_pools_function(pool, device_function(device), device->bitstream.name);
}

/* A pod's function counts from its grant on, since the load follows. */
static bool has_grant(const struct device *device)
{
    return device->held && device->function.afu_id[0];
}

static const char *coming_function(const struct device *device)
{
    return has_grant(device) ? device->function.afu_id : device_function(device);
}

static bool awaits_granted_load(const struct device *device)
{
    const char *named = device->function.bitstream;

    return has_grant(device) && (!text_equal(device->function.afu_id, device_function(device)) ||
                                 (named[0] && !text_equal(named, device->bitstream.name)));
}

static bool will_hold_function(const struct pool *pool, const struct device *device)
{
    return awaits_granted_load(device)
               ? is_pools_function(pool, device->function.afu_id, device->function.bitstream)
               : holds_function(pool, device);
}

static bool is_member(const struct pool *pool, const struct device *device)
{
    return text_equal(device->pool.name, pool->name) &&
           (text_equal(device->pool.afu_id, pool->afu_id) ||
            is_pools_function(pool, device->pool.afu_id, device->pool.bitstream));
}

enum loss pool_loss(const struct pool_slot *slot, unsigned modes, const struct wanted_file *file)
{
    const struct device *device = slot->device;
    unsigned served = modes & served_modes(device);
    /* A pod in mode af has no port loaded, so a file is not enough. */
    bool needs_a_hand = served & POOL_MODE(MAPPING_MODE_AF);

    if (!served || device_function_is_blank(device_function(device)))
        return LOSS_NONE;
    return needs_a_hand || device_file(slot->reporter, file) != FILE_PRESENT ? LOSS_FOR_GOOD
                                                                             : LOSS_PASSING;
}

static enum claim_strength claim_to_load(const struct pool_slot *slot, bool member,
                                         enum file_state file)
{
    bool spare = slot->loss == LOSS_NONE;

    switch (file) {
    case FILE_UNKNOWN:
    case FILE_PRESENT:
        return member ? MEMBER_UNLOADED : !spare ? MAPPED : slot->tenant ? SPARE_RESERVED : SPARE;
    case FILE_AWAITED:
        return member ? MEMBER_AWAITING_FILE : spare ? SPARE_AWAITING_FILE : MAPPED_AWAITING_FILE;
    case FILE_UNDELIVERED:
    case FILE_ABSENT:
        break;
    }
    return member ? MEMBER_WITHOUT_FILE : spare ? SPARE_WITHOUT_FILE : MAPPED_WITHOUT_FILE;
}

static enum claim_strength claim_on(const struct pool *pool, const struct pool_slot *slot)
{
    const struct device *device = slot->device;

    if (!is_selected(pool, slot) || !is_fit(slot) || !serves_tenant(pool, slot))
        return NO_CLAIM;

    bool member = is_member(pool, device);
    enum file_state file = device_file(slot->reporter, &pool->file);
    if (!will_hold_function(pool, device))
        return device->held ? NO_CLAIM : claim_to_load(slot, member, file);
    /* What it holds is an old build then, which no new pod gets. */
    if (file == FILE_UNDELIVERED)
        return member ? MEMBER_WITHOUT_FILE : SPARE_WITHOUT_FILE;
    return member ? MEMBER_LOADED : STRANGER_LOADED;
}

static size_t *counter(struct map *counters, const char *key)
{
    size_t *count = map_get(counters, key);

    if (!count) {
        count = xcalloc(1, sizeof *count);
        map_put(counters, key, count);
    }
    return count;
}

/* One pool's part of the plan. */
struct share {
    const struct pool *pool;
    uint8_t *claims;    /* an enum claim_strength for each slot */
    struct map by_node; /* how many members it has there */
    size_t total;
};

struct planning {
    struct pool_slot *slots;
    size_t slot_count;
    struct share **keepers; /* for each slot, the pool that it can go on serving, or NULL */
    struct map stocks;      /* see stock_of() */
};

/* How many devices are left that give the same pods this one's function. */
static size_t *stock_of(struct planning *planning, const struct device *device)
{
    char key[256];

    snprintf(key, sizeof key, "%s %s %s %s", device->interface_id, coming_function(device),
             node_mode_name(device->node_mode), device->reserved_for);
    return counter(&planning->stocks, key);
}

static bool is_in_stock(const struct pool_slot *slot)
{
    return slot->loss != LOSS_NONE && slot->node && is_fit(slot) &&
           text_equal(coming_function(slot->device), device_function(slot->device));
}

/* False for the last device of a function that would be lost for good. */
static bool take_from_stock(struct planning *planning, const struct pool *pool,
                            struct pool_slot *slot)
{
    const struct device *device = slot->device;

    if (!is_in_stock(slot) || text_equal(device_function(device), pool->afu_id))
        return true;

    /* A member with an earlier build goes on to the next, so it leaves the stock in any case. */
    bool follows_rollout = is_member(pool, device) && holds_function(pool, device);
    size_t *stock = stock_of(planning, device);
    slot->is_last_card = *stock == 1 && slot->loss == LOSS_FOR_GOOD && !follows_rollout;
    *stock -= !slot->is_last_card;
    return !slot->is_last_card;
}

/* A member whose claim is weak is not free until its pool has enough others. */
static bool is_free_for(const struct planning *planning, size_t index, const struct share *share)
{
    const struct share *keeper = planning->keepers[index];

    return !planning->slots[index].pool &&
           (!keeper || keeper == share || keeper->total == keeper->pool->replicas);
}

/* Takes devices round by round, so that no node gets a second before each has had its first. */
static void take(struct planning *planning, struct share *share, enum claim_strength strength)
{
    bool passed_over = true;

    for (size_t round = 0; passed_over; round++) {
        passed_over = false;
        for (size_t i = 0; i < planning->slot_count && share->total < share->pool->replicas; i++) {
            struct pool_slot *slot = &planning->slots[i];

            if (share->claims[i] != strength || !is_free_for(planning, i, share))
                continue;
            size_t *on_node = counter(&share->by_node, slot->device->node);
            if (*on_node > round) {
                passed_over = true;
            } else if (take_from_stock(planning, share->pool, slot)) {
                slot->pool = share->pool;
                ++*on_node;
                share->total++;
            }
        }
    }
}

static void stake_claim(struct planning *planning, struct share *share, size_t index)
{
    const struct pool_slot *slot = &planning->slots[index];

    share->claims[index] = (uint8_t)claim_on(share->pool, slot);
    if (share->claims[index] != NO_CLAIM && is_member(share->pool, slot->device))
        planning->keepers[index] = share;
}

void pool_plan(const struct pool *pools, size_t pool_count, struct pool_slot *slots,
               size_t slot_count)
{
    AUTO_FREE struct share *shares = xcalloc(pool_count, sizeof *shares);
    AUTO_FREE struct share **keepers = xcalloc(slot_count, sizeof(void *));
    struct planning planning = { slots, slot_count, .keepers = keepers };

    for (size_t i = 0; i < pool_count; i++)
        shares[i] = (struct share){ &pools[i], .claims = xcalloc(slot_count, sizeof(uint8_t)) };
    /* Device by device, since fetching one from memory costs more than judging it. */
    for (size_t i = 0; i < slot_count; i++) {
        if (is_in_stock(&slots[i]))
            ++*stock_of(&planning, slots[i].device);
        for (size_t j = 0; j < pool_count; j++)
            stake_claim(&planning, &shares[j], i);
    }
    for (enum claim_strength strength = 0; strength < NO_CLAIM; strength++) {
        for (size_t i = 0; i < pool_count; i++)
            take(&planning, &shares[i], strength);
    }
    for (size_t i = 0; i < pool_count; i++) {
        free(shares[i].claims);
        map_clear(&shares[i].by_node, free);
    }
    map_clear(&planning.stocks, free);
}

bool pool_minds_use(const struct device *before, const struct device *after)
{
    return after->pool.name[0] && (!text_equal(device_function(before), device_function(after)) ||
                                   !text_equal(before->bitstream.name, after->bitstream.name) ||
                                   !text_equal(before->bitstream.sha256, after->bitstream.sha256) ||
                                   !text_equal(coming_function(after), after->pool.afu_id) ||
                                   awaits_granted_load(before) || awaits_granted_load(after) ||
                                   !text_equal(before->reserved_for, after->reserved_for) ||
                                   before->unprepared != after->unprepared);
}

static void count_member(struct pool_census *census, const struct pool *pool,
                         const struct pool_slot *slot)
{
    const struct device *device = slot->device;
    const char *trouble = awaits_trial(device) ? "" : device->unprepared_because;

    census->members++;
    if (device_file(slot->reporter, &pool->file) == FILE_UNDELIVERED) {
        if (!trouble[0])
            trouble = device_file_problem(slot->reporter, &pool->file);
    } else if (holds_function(pool, device) && device->unprepared != REASON_BITSTREAM_MISSING &&
               device->unprepared != REASON_BITSTREAM_INVALID &&
               device->unprepared != REASON_BITSTREAM_UNTRUSTED) {
        census->ready++;
        return;
    }
    if (!census->troubled && trouble[0]) {
        census->troubled = device;
        census->trouble = trouble;
    }
}

struct pool_census pool_census(const struct pool *pool, const struct pool_slot *slots,
                               size_t slot_count)
{
    struct pool_census census = { 0 };

    for (const struct pool_slot *slot = slots; slot < slots + slot_count; slot++) {
        if (slot->pool == pool)
            count_member(&census, pool, slot);
    }
    if (census.ready >= pool->replicas)
        return census;
    for (const struct pool_slot *slot = slots; slot < slots + slot_count; slot++) {
        const struct device *device = slot->device;

        if (slot->pool == pool || !is_selected(pool, slot))
            continue;
        if (slot->pool) {
            census.in_other_pools++;
        } else if (!is_fit(slot)) {
            census.unfit++;
        } else if (device->held) {
            census.held++;
        } else if (!serves_tenant(pool, slot)) {
            census.reserved++;
        } else if (slot->is_last_card) {
            census.last_cards++;
            census.last_card = census.last_card ?: device;
        }
    }
    return census;
}
