/* Keeps each declared function's file in the store. A worker takes one function at a time. */
#include <kubefpga/delivery/delivery.h>

#include "download.h"
#include "listing.h"
#include "stage.h"
#include "turns.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/map.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>
#include <kubefpga/bitstream/signature.h>
#include <kubefpga/kube/queue.h>
#include <kubefpga/objects/bitstream_report.h>
#include <kubefpga/objects/reason.h>

enum {
    /* Slow servers must not hold up the functions that need no download. */
    WORKERS = TURN_COUNT + 1,
    POLL_MS = 250,
    /* Nothing announces a change by hand to a file, its signature or the keys. */
    RECHECK_MS = 2000,
    FIRST_RETRY_MS = 1000,
    LONGEST_RETRY_MS = 5 * 60 * 1000,
    REQUEST_TIMEOUT_MS = 10000,
};

static struct metric downloads = {
    .name = "kubefpga_downloads_total",
    .help = "Attempts to download a bitstream, by result.",
    .type = METRIC_COUNTER,
    .labels = { "result" },
};

/* How far the node is with one function. */
struct progress {
    char sha256[BITSTREAM_DIGEST_SIZE]; /* that the state is about */
    const char *state;
    struct error problem;
    struct inspection inspection;
    int64_t retry_delay_ms; /* 0 unless the last download has failed */
    int64_t retry_at_ms;
    int turns_lost;
    _Atomic bool cancelled; /* the work under way, if any */
};

struct delivery {
    const struct delivery_options *options;
    struct kube_client *client;
    void (*changed)(void *);
    void *context;
    struct stop *stop;
    struct kube_queue *queue; /* of functions, as "<interface ID>/<store ID>", and interfaces */
    struct kube_informer *informer;

    /* Never held while waiting for a server or the disk. */
    pthread_mutex_t lock;
    struct turn turns[TURN_COUNT]; /* each held by a struct progress */
    struct map interfaces;         /* of the node's cards, each to a struct listing */
    struct map functions;          /* key to struct progress, which only the key's worker frees */
};

/* One run of a worker. */
struct job {
    struct delivery *delivery;
    const char *key;
    struct progress *progress;
    struct staging staging;
    bool has_card;
};

static void begin_job(struct job *job)
{
    struct delivery *delivery = job->delivery;

    LOCK_SCOPE(&delivery->lock);
    job->progress = map_get(&delivery->functions, job->key);
    if (!job->progress) {
        job->progress = xcalloc(1, sizeof *job->progress);
        map_put(&delivery->functions, job->key, job->progress);
    }
    job->progress->cancelled = stop_triggered(delivery->stop);
    job->staging.cancelled = &job->progress->cancelled;
    job->staging.inspection = job->progress->inspection;
    job->has_card = map_get(&delivery->interfaces, job->staging.slot.interface_id);
}

static void forget_progress(struct job *job)
{
    LOCK_SCOPE(&job->delivery->lock);
    free(map_remove(&job->delivery->functions, job->key));
}

static void forget_setbacks(struct progress *progress)
{
    progress->retry_delay_ms = progress->retry_at_ms = 0;
    progress->turns_lost = 0;
}

/* True if it is news. A retry goes on showing the last failure, so that the status is at rest. */
static bool record(struct job *job, const char *state, const char *problem)
{
    struct progress *progress = job->progress;

    LOCK_SCOPE(&job->delivery->lock);
    progress->inspection = job->staging.inspection;
    if (job->progress->cancelled ||
        (progress->retry_delay_ms > 0 && text_equal(state, BITSTREAM_STATE_DOWNLOADING)))
        return false;
    if (text_equal(state, BITSTREAM_STATE_READY))
        forget_setbacks(progress);

    bool is_news =
        !text_equal(progress->state, state) || !text_equal(progress->problem.text, problem);
    TEXT_COPY(progress->sha256, job->staging.declared->items[0].sha256);
    TEXT_COPY(progress->problem.text, problem);
    progress->state = state;
    return is_news;
}

static void report(struct job *job, const char *state, const char *problem)
{
    if (!record(job, state, problem))
        return;
    LOG_AT(problem[0] ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
           problem[0] ? "cannot stage bitstream" : "staging bitstream",
           LOG_TEXT("bitstream", job->staging.declared->items[0].name), LOG_TEXT("state", state),
           problem[0] ? LOG_TEXT("error", problem) : (struct log_field){ 0 }, { 0 });
    job->delivery->changed(job->delivery->context);
}

static void back_off(struct job *job)
{
    struct progress *progress = job->progress;

    LOCK_SCOPE(&job->delivery->lock);
    if (job->progress->cancelled)
        return;

    int64_t delay_ms = progress->retry_delay_ms * 2 ?: FIRST_RETRY_MS;
    progress->retry_delay_ms = delay_ms < LONGEST_RETRY_MS ? delay_ms : LONGEST_RETRY_MS;
    /* The clock's last digits keep nodes that failed together from coming back together. */
    delay_ms = progress->retry_delay_ms + clock_monotonic_ns() % (progress->retry_delay_ms / 4);
    progress->retry_at_ms = clock_monotonic_ms() + delay_ms;
    kube_queue_add_after(job->delivery->queue, job->key, delay_ms);
}

/* It has not failed, so its state stays as it is. */
static void set_aside(struct progress *progress, int64_t now_ms)
{
    if (progress->cancelled)
        return;
    progress->cancelled = true;
    progress->turns_lost++;
    progress->retry_at_ms = now_ms + turn_patience_ms(progress->turns_lost);
}

/* NULL while the function is backing off, or others have every turn. */
static struct turn *take_turn(struct job *job)
{
    struct delivery *delivery = job->delivery;
    int64_t now_ms = clock_monotonic_ms();

    LOCK_SCOPE(&delivery->lock);
    int64_t wait_ms = job->progress->retry_at_ms - now_ms;
    struct turn *turn =
        wait_ms > 0 ? NULL : turn_choose(delivery->turns, job->progress->turns_lost, now_ms);

    if (turn && !turn->holder) {
        *turn = (struct turn){ .holder = job->progress, .began_ms = now_ms };
        return turn;
    }
    if (turn)
        set_aside(turn->holder, now_ms);
    kube_queue_add_after(delivery->queue, job->key, wait_ms > 0 ? wait_ms : POLL_MS);
    return NULL;
}

static void end_turn(struct delivery *delivery, struct turn *turn)
{
    LOCK_SCOPE(&delivery->lock);
    turn->holder = NULL;
}

static void download(struct job *job)
{
    struct error err = { 0 };

    report(job, BITSTREAM_STATE_DOWNLOADING, "");

    struct turn *turn = take_turn(job);

    if (!turn)
        return;
    job->staging.received = &turn->received;

    bool failed = stage_download(&job->staging, &err) < 0;

    end_turn(job->delivery, turn);
    if (!job->progress->cancelled)
        series_add(METRIC_SERIES(&downloads, failed ? "error" : "ok"), 1);
    if (failed)
        back_off(job);
    report(job, failed ? job->staging.failure : BITSTREAM_STATE_READY, failed ? err.text : "");
}

static void stage(struct job *job)
{
    struct error err = { 0 };
    int need = stage_inspect(&job->staging, &err);

    if (need == STAGE_NEEDS_DOWNLOAD)
        download(job);
    else if (need == STAGE_READY)
        report(job, BITSTREAM_STATE_READY, "");
    else
        report(job, job->staging.failure, err.text);
    kube_queue_add_after(job->delivery->queue, job->key, RECHECK_MS);
}

static int refuse_if_declared(json_t *object, void *context, struct error *err)
{
    const struct declaration declaration = declaration_from_json(object);
    const struct slot *slot = context;

    if (!text_equal(declaration.interface_id, slot->interface_id) ||
        !text_equal(declaration.afu_id, slot->store_id))
        return 0;
    return error_set_code(err, KUBE_CONFLICT, "Bitstream %s is not cached yet", declaration.name);
}

/* A cache may lag behind, so the API server has the last word before a file is removed. */
static int withdraw(const struct delivery *delivery, struct slot *slot, struct error *err)
{
    const struct kube_target all = { .resource = &kube_bitstreams };
    const struct kube_limits limits = { REQUEST_TIMEOUT_MS, delivery->stop };

    if (!receipt_exists(slot))
        return 0;
    /* Deleting the CRD deletes its objects first, and the cache has seen that. */
    if (kube_list(delivery->client, &all, refuse_if_declared, slot, &limits, err) < 0 &&
        err->code != KUBE_NOT_FOUND)
        return -1;

    int removed = receipt_revoke(slot, err);
    if (removed > 0)
        log_info("removed bitstream", LOG_TEXT("interface", slot->interface_id),
                 LOG_TEXT("afu", slot->store_id));
    return removed < 0 ? -1 : 0;
}

/* Where Bitstreams are not installed, files that are placed by hand must go on working. */
static bool knows_declarations(const struct delivery *delivery, struct error *why_not)
{
    return kube_informer_ready(delivery->informer, why_not) == 0 || why_not->code == KUBE_NOT_FOUND;
}

/* True if it is news. */
static bool keep_listing(struct delivery *delivery, const char *interface_id, json_t *store_ids)
{
    LOCK_SCOPE(&delivery->lock);
    return listing_replace(map_get(&delivery->interfaces, interface_id), store_ids);
}

static void list_store(struct delivery *delivery, const char *interface_id)
{
    struct error ignored = { 0 };

    if (!knows_declarations(delivery, &ignored)) {
        kube_queue_add_after(delivery->queue, interface_id, POLL_MS);
        return;
    }

    AUTO_DECLARATIONS struct declarations declared =
        declarations_find(delivery->informer, interface_id, NULL);
    json_t *store_ids = listing_read(delivery->options->store, interface_id, &declared);

    if (keep_listing(delivery, interface_id, store_ids))
        delivery->changed(delivery->context);
    kube_queue_add_after(delivery->queue, interface_id, RECHECK_MS);
}

static int parse_key(const char *key, struct store_entry *ids, struct error *err)
{
    size_t length = strcspn(key, "/");
    AUTO_FREE char *interface_id = xstrndup(key, length);

    if (bitstream_id_parse(interface_id, ids->interface_id, err) < 0)
        return -1;
    return bitstream_store_id_parse(key + length + 1, ids->store_id, err);
}

static int reconcile_function(struct delivery *delivery, const char *key, struct error *err)
{
    struct store_entry ids;

    if (parse_key(key, &ids, err) < 0 || !kube_informer_wait(delivery->informer, delivery->stop))
        return 0;

    struct job job = {
        .delivery = delivery,
        .key = key,
        .staging.options = delivery->options,
        .staging.slot = { delivery->options->store, ids.interface_id, ids.store_id },
    };

    /* In this order, a change that the declarations do not show yet cancels the job. */
    begin_job(&job);
    AUTO_DECLARATIONS struct declarations declared =
        declarations_find(delivery->informer, ids.interface_id, ids.store_id);
    bool is_wanted = declared.count > 0 && job.has_card;

    job.staging.declared = &declared;
    if (is_wanted)
        stage(&job);
    else
        forget_progress(&job);
    return declared.count > 0 ? 0 : withdraw(delivery, &job.staging.slot, err);
}

static int reconcile(const char *key, void *delivery, struct error *err)
{
    if (strchr(key, '/'))
        return reconcile_function(delivery, key, err);
    list_store(delivery, key);
    return 0;
}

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
        progress->cancelled = true;
        progress->sha256[0] = progress->problem.text[0] = '\0';
        progress->state = NULL;
        forget_setbacks(progress);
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

struct delivery *delivery_start(const struct delivery_options *options, struct kube_client *client,
                                void (*changed)(void *), void *context, struct error *err)
{
    if (check_options(options, err) < 0)
        return NULL;

    struct delivery *delivery = xmalloc(sizeof *delivery);
    *delivery = (struct delivery){
        .options = options,
        .client = client,
        .changed = changed,
        .context = context,
        .stop = stop_new(),
        .queue = kube_queue_new("bitstreams"),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    receipts_recover(options->store, enqueue, delivery);
    delivery->informer = declarations_watch(client, on_change, delivery);
    METRIC_SERIES(&downloads, "ok");
    METRIC_SERIES(&downloads, "error");
    kube_queue_start(delivery->queue, WORKERS, reconcile, delivery);
    return delivery;
}

static void cancel_job(const char *key, void *progress, void *context)
{
    (void)key, (void)context;
    ((struct progress *)progress)->cancelled = true;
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
    map_clear(&delivery->interfaces, listing_free);
    stop_free(delivery->stop);
    free(delivery);
}

static bool is_new_interface(struct delivery *delivery, const char *interface_id)
{
    LOCK_SCOPE(&delivery->lock);
    if (map_get(&delivery->interfaces, interface_id))
        return false;
    map_put(&delivery->interfaces, interface_id, xcalloc(1, sizeof(struct listing)));
    return true;
}

void delivery_add_interface(struct delivery *delivery, const char *interface_id)
{
    if (!interface_id[0] || !is_new_interface(delivery, interface_id))
        return;
    kube_queue_add(delivery->queue, interface_id);

    AUTO_DECLARATIONS struct declarations declared =
        declarations_find(delivery->informer, interface_id, NULL);
    for (size_t i = 0; i < declared.count; i++)
        enqueue(&(struct slot){ delivery->options->store, interface_id, declared.items[i].afu_id },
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

struct delivery_terms delivery_terms(struct delivery *delivery, const char *interface_id,
                                     const char *store_id)
{
    struct delivery_terms terms = { .interface_id = interface_id, .store_id = store_id };

    terms.is_complete = knows_declarations(delivery, &terms.incomplete_because);
    terms.declared = declarations_find(delivery->informer, interface_id, store_id);
    terms.governed = terms.declared.count > 0 || delivery->options->public_keys;
    return terms;
}

void delivery_terms_release(struct delivery_terms *terms)
{
    declarations_release(&terms->declared);
}

int delivery_find(const struct delivery *delivery, const struct delivery_terms *terms,
                  struct store_entry *entry, struct error *err)
{
    return store_find(delivery->options->store, terms->interface_id, terms->store_id, entry, err);
}

int delivery_check_staged(struct delivery *delivery, const struct delivery_terms *terms,
                          struct error *err)
{
    struct progress progress;
    struct store_entry entry;

    if (!terms->is_complete)
        return error_set_code(err, REASON_BITSTREAM_AWAITED,
                              "waiting for the agent to read the Bitstream objects: %s",
                              terms->incomplete_because.text);
    if (terms->declared.count == 0)
        return 0;

    const struct declaration *winner = &terms->declared.items[0];
    bool is_known = copy_progress(delivery, winner, &progress);

    if (is_known && progress.problem.text[0])
        return error_set_code(err, REASON_BITSTREAM_UNDELIVERED,
                              "Bitstream %s is not on this node: %s", winner->name,
                              progress.problem.text);
    if (is_known && text_equal(progress.state, BITSTREAM_STATE_READY)) {
        if (delivery_find(delivery, terms, &entry, err) == 0 &&
            bitstream_identity_equal(&entry.identity, &progress.inspection.identity))
            return 0;
        enqueue(&(struct slot){ NULL, terms->interface_id, terms->store_id }, delivery);
    }
    return error_set_code(err, REASON_BITSTREAM_AWAITED,
                          "waiting for Bitstream %s to be downloaded to this node", winner->name);
}

static int verify(const struct delivery *delivery, const struct declarations *declared,
                  const char *path, const struct bitstream *bitstream, struct error *err)
{
    char sha256[BITSTREAM_DIGEST_SIZE];

    bitstream_file_sha256(bitstream, sha256);
    if (declared->count > 0 && !text_equal(sha256, declared->items[0].sha256))
        return error_set(err, "%s is not the file that Bitstream %s declares", path,
                         declared->items[0].name);
    return stage_check_signature(delivery->options->public_keys, sha256, declared, path, err);
}

struct bitstream *delivery_open(const struct delivery *delivery, const struct delivery_terms *terms,
                                const struct store_entry *entry, struct error *err)
{
    AUTO(bitstream_close) struct bitstream *bitstream = store_open(entry, err);

    if (bitstream &&
        (!terms->governed || verify(delivery, &terms->declared, entry->path, bitstream, err) == 0))
        return STEAL(bitstream);
    err->code = bitstream ? REASON_BITSTREAM_UNTRUSTED : REASON_BITSTREAM_INVALID;
    return NULL;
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

json_t *delivery_describe_store(struct delivery *delivery, const char *interface_id, json_t *before)
{
    LOCK_SCOPE(&delivery->lock);
    const struct listing *listing = map_get(&delivery->interfaces, interface_id);

    return listing && listing->is_made ? json_deep_copy(listing->store_ids) : json_incref(before);
}
