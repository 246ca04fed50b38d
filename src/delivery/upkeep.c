/*
 * Keeps one interface's part of the store in step with its Bitstreams: says which files are wanted,
 * gives the builds in service their usual paths, lists the other files, and removes what is left.
 */
#include "listing.h"
#include "state.h"
#include "wants.h"

#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kube/queue.h>
#include <kubefpga/objects/device.h>

enum {
    REQUEST_TIMEOUT_MS = 10000,
};

struct upkeep {
    struct delivery *delivery;
    struct slot slot; /* without a function */
    struct declarations declared;
    struct map governed;        /* the functions that only a Bitstream's builds serve */
    struct folder_index unused; /* what nothing has been found to need so far */
    struct error failure;
};

/* An unproven build only where the function has no other, or readers would get it too early. */
static void publish(struct upkeep *upkeep, const struct rollout *rollout)
{
    size_t first = rollout->state != ROLLOUT_PROVEN && rollout_has_earlier(rollout);
    struct slot slot = upkeep->slot;

    for (size_t i = first; i < rollout->count; i++) {
        const struct rollout_build *build = &rollout->builds[i];
        struct progress progress = delivery_progress(upkeep->delivery, slot.interface_id, build);
        AUTO_FREE char *kept = slot_kept_path(&slot, build->sha256);

        if (progress_stock(&progress) == STOCK_UNSEEN)
            return;
        if (progress_stock(&progress) != STOCK_READY)
            continue;
        slot.store_id = build->afu_id;
        if (progress.holdings.is_kept)
            receipt_publish(&slot, kept, progress.holdings.kept.format, &upkeep->failure);
        return;
    }
}

static bool serves_inherited(const struct upkeep *upkeep, const struct rollout *rollout)
{
    return rollout->state != ROLLOUT_PROVEN && !rollout_has_earlier(rollout) &&
           delivery_progress(upkeep->delivery, upkeep->slot.interface_id, &rollout->builds[0])
               .holdings.has_inherited;
}

static void tend_functions(struct upkeep *upkeep, const struct declaration *declaration)
{
    const struct rollout all = rollout_of(declaration, NULL);

    for (size_t i = 0; i < all.count; i++) {
        const char *afu_id = all.builds[i].afu_id;
        const struct rollout own = rollout_of(declaration, afu_id);

        if (rollout_source(&upkeep->declared, declaration->interface_id, afu_id, "") != declaration)
            continue;
        publish(upkeep, &own);
        if (!serves_inherited(upkeep, &own))
            map_put(&upkeep->governed, afu_id, upkeep);
    }
}

/* True if it is news. */
static bool keep_listing(struct delivery *delivery, const char *interface_id, json_t *store_ids)
{
    LOCK_SCOPE(&delivery->lock);
    return listing_replace(map_get(&delivery->interfaces, interface_id), store_ids);
}

static void tend_store(struct upkeep *upkeep)
{
    struct delivery *delivery = upkeep->delivery;
    const char *interface_id = upkeep->slot.interface_id;

    for (size_t i = 0; i < upkeep->declared.count; i++)
        tend_functions(upkeep, &upkeep->declared.items[i]);
    if (keep_listing(delivery, interface_id,
                     listing_read(upkeep->slot.store, interface_id, &upkeep->governed)))
        delivery->changed(delivery->context);
}

static int spare_declared(json_t *object, void *context, struct error *err)
{
    struct upkeep *upkeep = context;
    const struct declaration declaration = declaration_from_json(object);
    const struct rollout rollout = rollout_of(&declaration, NULL);

    (void)err;
    if (!text_equal(declaration.interface_id, upkeep->slot.interface_id))
        return 0;
    for (size_t i = 0; i < rollout.count; i++) {
        map_remove(&upkeep->unused.digests, rollout.builds[i].sha256);
        map_remove(&upkeep->unused.receipts, rollout.builds[i].afu_id);
    }
    for (size_t i = 0; i < ARRAY_SIZE(rollout.spares); i++)
        map_remove(&upkeep->unused.digests, rollout.spares[i]);
    return 0;
}

static void spare_if_worked_on(const char *key, void *progress, void *upkeep)
{
    (void)progress;
    map_remove(&((struct upkeep *)upkeep)->unused.digests, strrchr(key, '/') + 1);
}

/* False while it is not known which files pods have. */
static bool spare_in_use(struct upkeep *upkeep)
{
    struct delivery *delivery = upkeep->delivery;

    LOCK_SCOPE(&delivery->lock);
    if (!delivery->in_use)
        return false;

    AUTO_FREE char *list = xasprintf("%s%s", buffer_text(&delivery->pinned), delivery->in_use);
    json_auto_t *digests = device_list_to_json(list);
    for (size_t i = 0; i < json_array_size(digests); i++) {
        if (map_remove(&upkeep->unused.digests, json_text_or_empty(json_array_get(digests, i))))
            map_put(&delivery->sparing, upkeep->slot.interface_id, NULL);
    }
    map_each(&delivery->files, spare_if_worked_on, upkeep);
    return true;
}

static void drop_file(const char *sha256, void *value, void *context)
{
    struct upkeep *upkeep = context;

    (void)value;
    if (folder_drop(&upkeep->slot, sha256, &upkeep->failure) == 0)
        log_info("removed download", LOG_TEXT("interface", upkeep->slot.interface_id),
                 LOG_TEXT("sha256", sha256));
}

static void revoke(const char *store_id, void *value, void *context)
{
    struct upkeep *upkeep = context;
    const struct slot slot = { upkeep->slot.store, upkeep->slot.interface_id, store_id };

    (void)value;
    if (receipt_revoke(&slot, &upkeep->failure) > 0)
        log_info("removed bitstream", LOG_TEXT("interface", slot.interface_id),
                 LOG_TEXT("afu", store_id));
}

/* False if it has to be done again later. */
static bool sweep(struct upkeep *upkeep)
{
    const struct kube_target all = { .resource = &kube_bitstreams };
    const struct kube_limits limits = { REQUEST_TIMEOUT_MS, upkeep->delivery->stop };
    struct folder_index *unused = &upkeep->unused;
    struct error err = { 0 };

    folder_read(&upkeep->slot, unused);
    for (size_t i = 0; i < upkeep->declared.count; i++)
        spare_declared((json_t *)upkeep->declared.items[i].object, upkeep, &err);
    if (!spare_in_use(upkeep))
        return false;
    if (unused->digests.count + unused->receipts.count == 0)
        return true;

    /*
     * A cache may lag behind, so the API server has the last word. Deleting the CRD deletes its
     * objects first, and the cache has seen that.
     */
    if (kube_list(upkeep->delivery->client, &all, spare_declared, upkeep, &limits, &err) < 0 &&
        err.code != KUBE_NOT_FOUND) {
        upkeep->failure = err;
        return false;
    }
    /* A pod may have been given a file while the API server was asked. */
    spare_in_use(upkeep);
    map_each(&unused->receipts, revoke, upkeep);
    map_each(&unused->digests, drop_file, upkeep);
    return true;
}

static bool has_card(struct delivery *delivery, const char *interface_id)
{
    LOCK_SCOPE(&delivery->lock);
    return map_get(&delivery->interfaces, interface_id);
}

int upkeep_run(struct delivery *delivery, const char *interface_id, struct error *err)
{
    if (!delivery_knows_declarations(delivery, err)) {
        kube_queue_add_after(delivery->queue, interface_id, POLL_MS);
        return 0;
    }

    /* Where the CRD has never been seen, no Bitstream has been seen to go. */
    bool may_sweep = kube_informer_ready(delivery->informer, err) == 0;
    bool is_needed = has_card(delivery, interface_id);
    struct upkeep upkeep = {
        .delivery = delivery,
        .slot = { delivery->options->store, interface_id, NULL },
        .declared = declarations_find(delivery->informer, interface_id, NULL),
    };
    json_auto_t *wanted = is_needed ? wants_list(&upkeep.declared) : json_object();
    size_t in_hand = delivery_want(delivery, interface_id, wanted);

    if (is_needed)
        tend_store(&upkeep);

    bool is_swept = may_sweep && sweep(&upkeep);
    if (is_swept && in_hand == 0)
        folder_remove_if_empty(&upkeep.slot);
    if (!is_swept || upkeep.failure.text[0])
        kube_queue_add_after(delivery->queue, interface_id, RECHECK_MS);

    folder_index_release(&upkeep.unused);
    map_clear(&upkeep.governed, NULL);
    declarations_release(&upkeep.declared);
    *err = upkeep.failure;
    return err->text[0] ? -1 : 0;
}
