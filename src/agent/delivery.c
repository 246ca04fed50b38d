#include "delivery.h"

#include "delivery_trust.h"
#include "delivery_worker.h"
#include "download.h"

#include <kubefpga/base/text.h>
#include <kubefpga/bitstream/signature.h>
#include <kubefpga/objects/bitstream_report.h>

#include <errno.h>

static char *function_key(const char *interface_id, const char *store_id)
{
    return xasprintf("%s/%s", interface_id, store_id);
}

static void enqueue(const struct slot *slot, void *context)
{
    const struct delivery *delivery = context;
    AUTO_FREE char *key = function_key(slot->interface_id, slot->store_id);

    kube_queue_add(delivery->queue, key);
}

/* What was learnt from the old declarations no longer holds, and neither does their backoff. */
static void start_over(struct delivery *delivery, const json_t *object)
{
    AUTO_FREE char *key = function_key(JSON_TEXT_AT(object, "spec", "interfaceId"),
                                       JSON_TEXT_AT(object, "spec", "afuId"));

    LOCK_SCOPE(&delivery->lock);
    struct progress *progress = map_get(&delivery->functions, key);
    if (progress) {
        *progress =
            (struct progress){ .inspection = progress->inspection, .cancel = progress->cancel };
        if (progress->cancel)
            stop_trigger(progress->cancel);
    }
    kube_queue_add(delivery->queue, key);
}

static void on_change(const char *name, const void *before, const void *after, void *delivery)
{
    (void)name;
    if (json_equal(JSON_AT(before, "spec"), JSON_AT(after, "spec")))
        return;
    if (before)
        start_over(delivery, before);
    if (after)
        start_over(delivery, after);
}

static int check_options(const struct delivery_options *options, struct error *err)
{
    if (options->public_keys) {
        AUTO(signature_keys_free)
        struct signature_keys *keys = signature_keys_read(options->public_keys, err);

        if (!keys)
            return error_wrap(err, "--public-keys");
    }
    return download_check_options(options, err);
}

struct delivery *delivery_start(const struct delivery_options *options, const char *store,
                                struct kube_client *client, void (*changed)(void *), void *context,
                                struct error *err)
{
    if (check_options(options, err) < 0)
        return NULL;

    struct delivery *delivery = xmalloc(sizeof *delivery);
    *delivery = (struct delivery){
        .options = options,
        .store = store,
        .client = client,
        .changed = changed,
        .context = context,
        .stop = stop_new(),
        .queue = kube_queue_new("bitstreams"),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    receipts_recover(store, enqueue, delivery);
    delivery->informer = declarations_watch(client, on_change, delivery);
    delivery_start_workers(delivery);
    return delivery;
}

static void cancel_job(const char *key, void *value, void *context)
{
    const struct progress *progress = value;

    (void)key, (void)context;
    if (progress->cancel)
        stop_trigger(progress->cancel);
}

static void cancel_jobs(struct delivery *delivery)
{
    LOCK_SCOPE(&delivery->lock);
    stop_trigger(delivery->stop);
    map_each(&delivery->functions, cancel_job, NULL);
}

void delivery_stop(struct delivery *delivery)
{
    cancel_jobs(delivery);
    kube_queue_stop(delivery->queue);
    kube_informer_stop(delivery->informer);
    kube_queue_free(delivery->queue);
    map_clear(&delivery->functions, free);
    map_clear(&delivery->interfaces, NULL);
    stop_free(delivery->stop);
    free(delivery);
}

void delivery_add_interface(struct delivery *delivery, const char *interface_id)
{
    LOCK_SCOPE(&delivery->lock);
    if (!interface_id[0] || map_put(&delivery->interfaces, interface_id, delivery))
        return;

    AUTO_DECLARATIONS struct declarations declared =
        declarations_find(delivery->informer, interface_id, NULL);
    for (size_t i = 0; i < declared.count; i++)
        enqueue(&(struct slot){ delivery->store, interface_id, declared.items[i].afu_id },
                delivery);
}

/* False while nothing is known of this declaration's digest. */
static bool copy_progress(struct delivery *delivery, const struct declaration *declaration,
                          struct progress *copy)
{
    AUTO_FREE char *key = function_key(declaration->interface_id, declaration->afu_id);

    LOCK_SCOPE(&delivery->lock);
    const struct progress *progress = map_get(&delivery->functions, key);
    if (!progress || !text_equal(progress->sha256, declaration->sha256))
        return false;
    *copy = *progress;
    return true;
}

/* Where Bitstreams are not installed, files that are placed by hand must go on working. */
static int check_cache(struct delivery *delivery, struct error *err)
{
    if (kube_informer_ready(delivery->informer, err) == 0 || err->code == KUBE_NOT_FOUND)
        return 0;
    err->code = EINPROGRESS;
    return error_wrap(err, "waiting for the agent to read the Bitstream objects");
}

static bool is_still_there(const struct slot *slot, const struct inspection *inspection)
{
    struct store_entry entry;
    struct error ignored = { 0 };

    return store_find(slot->store, slot->interface_id, slot->store_id, &entry, &ignored) == 0 &&
           bitstream_identity_equal(&entry.identity, &inspection->identity);
}

int delivery_check_staged(struct delivery *delivery, const char *interface_id, const char *store_id,
                          struct error *err)
{
    const struct slot slot = { delivery->store, interface_id, store_id };
    struct progress progress;

    if (check_cache(delivery, err) < 0)
        return -1;

    AUTO_DECLARATIONS struct declarations declared =
        declarations_find(delivery->informer, interface_id, store_id);
    if (declared.count == 0)
        return 0;

    const struct declaration *winner = &declared.items[0];
    bool is_known = copy_progress(delivery, winner, &progress);

    if (is_known && progress.problem.text[0])
        return error_set(err, "Bitstream %s is not on this node: %s", winner->name,
                         progress.problem.text);
    if (is_known && text_equal(progress.state, BITSTREAM_STATE_READY)) {
        if (is_still_there(&slot, &progress.inspection))
            return 0;
        enqueue(&slot, delivery);
    }
    return error_set_code(err, EINPROGRESS,
                          "waiting for Bitstream %s to be downloaded to this node", winner->name);
}

bool delivery_governs(struct delivery *delivery, const char *interface_id, const char *store_id)
{
    AUTO_DECLARATIONS struct declarations declared =
        declarations_find(delivery->informer, interface_id, store_id);

    return declared.count > 0 || delivery->options->public_keys;
}

int delivery_verify(struct delivery *delivery, const struct store_entry *entry,
                    const struct bitstream *bitstream, struct error *err)
{
    AUTO_DECLARATIONS struct declarations declared =
        declarations_find(delivery->informer, entry->interface_id, entry->store_id);
    const char *public_keys = delivery->options->public_keys;
    char sha256[BITSTREAM_DIGEST_SIZE];

    if (declared.count == 0 && !public_keys)
        return 0;
    bitstream_file_sha256(bitstream, sha256);
    if (declared.count > 0 && !text_equal(sha256, declared.items[0].sha256))
        return error_set(err, "%s is not the file that Bitstream %s declares", entry->path,
                         declared.items[0].name);
    return trust_check(public_keys, sha256, &declared, entry->path, err);
}

/* Until a restarted agent has looked at the file, what it said before stands. */
static json_t *describe_one(struct delivery *delivery, const struct declaration *declaration,
                            const json_t *before)
{
    struct progress progress;

    if (copy_progress(delivery, declaration, &progress))
        return bitstream_report_to_json(declaration->name, declaration->sha256, progress.state,
                                        progress.problem.text);
    for (size_t i = 0; i < json_array_size(before); i++) {
        json_t *entry = json_array_get(before, i);

        if (text_equal(JSON_TEXT_AT(entry, "name"), declaration->name) &&
            text_equal(JSON_TEXT_AT(entry, "sha256"), declaration->sha256))
            return json_incref(entry);
    }
    return NULL;
}

json_t *delivery_describe(struct delivery *delivery, const char *interface_id, json_t *before)
{
    struct error ignored = { 0 };

    if (kube_informer_ready(delivery->informer, &ignored) < 0)
        return json_incref(before);

    AUTO_DECLARATIONS struct declarations declared =
        declarations_find(delivery->informer, interface_id, NULL);
    json_auto_t *entries = json_array();

    for (size_t i = 0; i < declared.count; i++) {
        if (text_equal(declared.items[i].sha256, declarations_winner(&declared, i)->sha256))
            json_array_append_new(entries, describe_one(delivery, &declared.items[i], before));
    }
    return json_array_size(entries) > 0 ? STEAL(entries) : NULL;
}
