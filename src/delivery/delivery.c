/*
 * Keeps each wanted file in the store. A worker takes one file, one interface, or one look at an
 * interface's folder at a time. Only the looks go on at rest, and call for the rest on a change.
 */
#include "download.h"
#include "listing.h"
#include "lookout.h"
#include "state.h"
#include "wants.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>
#include <kubefpga/bitstream/signature.h>
#include <kubefpga/kube/queue.h>
#include <kubefpga/objects/bitstream_report.h>

#include <sys/param.h>
#include <sys/random.h>

enum {
    /* Slow servers, and one large file being read, must not hold up what needs neither. */
    WORKERS = TURN_COUNT + 2,
    FIRST_RETRY_MS = 1000,
    LONGEST_RETRY_MS = 5 * 60 * 1000,
};

static struct metric downloads = {
    .name = "kubefpga_downloads_total",
    .help = "Attempts to download a bitstream, by result.",
    .type = METRIC_COUNTER,
    .labels = { "result" },
};

/* One run of a file's worker. */
struct job {
    struct delivery *delivery;
    const char *key;
    struct progress *progress;
    struct staging staging;
};

static void free_progress(void *progress)
{
    if (progress)
        json_decref(((struct progress *)progress)->sources);
    free(progress);
}

/* Returns a copy of the file's sources. Where it has none, it is forgotten. */
static json_t *begin_job(struct job *job)
{
    struct delivery *delivery = job->delivery;

    LOCK_SCOPE(&delivery->lock);
    job->progress = map_get(&delivery->files, job->key);
    if (!job->progress || !job->progress->sources) {
        free_progress(map_remove(&delivery->files, job->key));
        return NULL;
    }
    job->progress->cancelled = stop_triggered(delivery->stop);
    job->staging.cancelled = &job->progress->cancelled;
    job->staging.holdings = job->progress->holdings;
    return json_deep_copy(job->progress->sources);
}

static void forget_setbacks(struct progress *progress)
{
    progress->retry_delay_ms = progress->retry_at_ms = 0;
    progress->turns_lost = 0;
}

/* Whether they are the same to the interface's upkeep. */
static bool hold_alike(const struct holdings *a, const struct holdings *b)
{
    return a->is_kept == b->is_kept && a->has_inherited == b->has_inherited &&
           a->kept.format == b->kept.format;
}

/* True if it is news. A retry goes on showing the last failure, so that the status is at rest. */
static bool record(struct job *job, const char *state, const char *problem)
{
    struct progress *progress = job->progress;

    LOCK_SCOPE(&job->delivery->lock);
    if (!hold_alike(&progress->holdings, &job->staging.holdings))
        kube_queue_add(job->delivery->queue, job->staging.slot.interface_id);
    progress->holdings = job->staging.holdings;
    if (job->progress->cancelled ||
        (progress->retry_delay_ms > 0 && text_equal(state, BITSTREAM_STATE_DOWNLOADING)))
        return false;
    if (text_equal(state, BITSTREAM_STATE_READY))
        forget_setbacks(progress);

    bool is_news =
        !text_equal(progress->state, state) || !text_equal(progress->problem.text, problem);
    TEXT_COPY(progress->problem.text, problem);
    progress->state = state;
    job->delivery->description_changes += is_news;
    return is_news;
}

static void report(struct job *job, const char *state, const char *problem)
{
    if (!record(job, state, problem))
        return;
    LOG_AT(problem[0] ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
           problem[0] ? "cannot stage bitstream" : "staging bitstream",
           LOG_TEXT("bitstream", job->staging.declared->items[0].name), LOG_TEXT("state", state),
           LOG_TEXT("sha256", job->staging.declared->items[0].sha256),
           problem[0] ? LOG_TEXT("error", problem) : (struct log_field){ 0 }, { 0 });
    kube_queue_add(job->delivery->queue, job->staging.slot.interface_id);
    job->delivery->changed(job->delivery->context);
}

static void back_off(struct job *job)
{
    struct progress *progress = job->progress;
    uint8_t chance = 0;

    (void)!getrandom(&chance, sizeof chance, 0);
    LOCK_SCOPE(&job->delivery->lock);
    if (job->progress->cancelled)
        return;

    progress->retry_delay_ms =
        MIN(MAX(progress->retry_delay_ms * 2, FIRST_RETRY_MS), LONGEST_RETRY_MS);

    int64_t delay_ms = MAX(progress->retry_delay_ms, job->staging.retry_after_ms);
    /* Up to half as much again, so that nodes that failed together do not come back together. */
    delay_ms += delay_ms * chance / (2 * UINT8_MAX);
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

/* NULL while the file is backing off, or others have every turn. */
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
    /* It may have been set aside, and then nothing else calls for it again. */
    kube_queue_add_after(job->delivery->queue, job->key, RECHECK_MS);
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

    if (need == STAGE_NEEDS_DOWNLOAD) {
        download(job);
    } else if (need == STAGE_READY) {
        report(job, BITSTREAM_STATE_READY, "");
    } else {
        report(job, job->staging.failure, err.text);
        kube_queue_add_after(job->delivery->queue, job->key, RECHECK_MS);
    }
}

static void reconcile_file(struct delivery *delivery, const char *key)
{
    struct job job = { .delivery = delivery, .key = key, .staging.options = delivery->options };
    json_auto_t *sources = begin_job(&job);
    AUTO_FREE char *interface_id = xstrndup(key, strcspn(key, "/"));

    if (!sources) {
        kube_queue_add(delivery->queue, interface_id);
        return;
    }

    AUTO_DECLARATIONS struct declarations declared = declarations_as_listed(sources);
    const struct slot slot = { delivery->options->store, interface_id, declared.items[0].afu_id };
    AUTO_FREE char *kept = slot_kept_path(&slot, declared.items[0].sha256);

    job.staging.slot = slot;
    job.staging.declared = &declared;
    job.staging.kept = kept;
    stage(&job);
}

/* The key of a look is its interface and a slash, and so begins those of the interface's files. */
struct look {
    struct delivery *delivery;
    const char *key;
};

static struct lookout *find_lookout(const struct look *look)
{
    LOCK_SCOPE(&look->delivery->lock);
    return map_get(&look->delivery->lookouts, look->key);
}

static void enqueue_if_seen(const char *key, void *progress, void *context)
{
    const struct look *look = context;

    (void)progress;
    if (text_starts_with(key, look->key))
        kube_queue_add(look->delivery->queue, key);
}

static void reconcile_look(struct delivery *delivery, const char *key)
{
    struct look look = { delivery, key };
    AUTO_FREE char *interface_id = xstrndup(key, strcspn(key, "/"));
    const struct slot slot = { delivery->options->store, interface_id, NULL };

    kube_queue_add_after(delivery->queue, key, RECHECK_MS);
    if (!lookout_sees_change(find_lookout(&look), &slot, delivery->options->public_keys,
                             clock_monotonic_ms()))
        return;

    LOCK_SCOPE(&delivery->lock);
    map_each(&delivery->files, enqueue_if_seen, &look);
    kube_queue_add(delivery->queue, interface_id);
}

static int reconcile(const char *key, void *delivery, struct error *err)
{
    if (!strchr(key, '/'))
        return upkeep_run(delivery, key, err);
    if (text_ends_with(key, "/"))
        reconcile_look(delivery, key);
    else
        reconcile_file(delivery, key);
    return 0;
}

struct wanting {
    struct delivery *delivery;
    const char *interface_id;
    const json_t *wanted;
    size_t in_hand;
};

/* A failure with the old sources no longer holds, and neither does its backoff. */
static void update_sources(const char *key, void *value, void *context)
{
    struct progress *progress = value;
    struct wanting *wanting = context;
    const json_t *sources = json_object_get(wanting->wanted, key);

    if (!text_starts_with(key, wanting->interface_id))
        return;
    wanting->in_hand++;
    if (sources == progress->sources || json_equal(sources, progress->sources))
        return;
    json_decref(progress->sources);
    progress->sources = json_deep_copy(sources);
    progress->cancelled = true;
    forget_setbacks(progress);
    if (!sources || progress_stock(progress) == STOCK_FAILED) {
        progress->problem.text[0] = '\0';
        progress->state = NULL;
    }
    wanting->delivery->description_changes++;
    kube_queue_add(wanting->delivery->queue, key);
}

size_t delivery_want(struct delivery *delivery, const char *interface_id, json_t *wanted)
{
    struct wanting wanting = { delivery, interface_id, wanted, 0 };
    const char *key;
    const json_t *sources;

    LOCK_SCOPE(&delivery->lock);
    json_object_foreach (wanted, key, sources) {
        if (!map_get(&delivery->files, key))
            map_put(&delivery->files, key, xcalloc(1, sizeof(struct progress)));
    }
    map_each(&delivery->files, update_sources, &wanting);
    return wanting.in_hand;
}

struct progress delivery_progress(struct delivery *delivery, const char *interface_id,
                                  const struct rollout_build *build)
{
    AUTO_FREE char *key = wants_key(interface_id, build);
    struct progress copy = { 0 };

    LOCK_SCOPE(&delivery->lock);
    const struct progress *progress = map_get(&delivery->files, key);
    if (progress && progress->sources)
        copy = *progress;
    copy.sources = NULL;
    return copy;
}

enum stock progress_stock(const struct progress *progress)
{
    if (!progress->state)
        return STOCK_UNSEEN;
    if (progress->problem.text[0])
        return STOCK_FAILED;
    return text_equal(progress->state, BITSTREAM_STATE_READY) ? STOCK_READY : STOCK_COMING;
}

bool delivery_knows_declarations(const struct delivery *delivery, struct error *why_not)
{
    return kube_informer_ready(delivery->informer, why_not) == 0 || why_not->code == KUBE_NOT_FOUND;
}

/* The ID becomes a path, so nothing but hex digits may pass. */
static void enqueue_interface(const char *text, void *context)
{
    const struct delivery *delivery = context;
    char interface_id[BITSTREAM_ID_SIZE];

    if (bitstream_interface_id_parse(text, interface_id, &(struct error){ 0 }) == 0)
        kube_queue_add(delivery->queue, interface_id);
}

/* Every node's progress shows in a Bitstream's status, and asks nothing of the others. */
static bool status_has_news(json_t *status, const json_t *other)
{
    const char *key;
    const json_t *value;

    json_object_foreach (status, key, value) {
        if (!TEXT_IS_ONE_OF(key, "ready", "readyNodes", "wantedNodes", "failedNodes", "failures",
                            "conditions") &&
            !json_equal(value, json_object_get(other, key)))
            return true;
    }
    return false;
}

static bool asks_the_same(const json_t *before, const json_t *after)
{
    return json_equal(JSON_AT(before, "metadata", "uid"), JSON_AT(after, "metadata", "uid")) &&
           json_equal(JSON_AT(before, "spec"), JSON_AT(after, "spec")) &&
           !status_has_news(JSON_AT(before, "status"), JSON_AT(after, "status")) &&
           !status_has_news(JSON_AT(after, "status"), JSON_AT(before, "status"));
}

static void on_change(const char *name, const void *before, const void *after, void *context)
{
    struct delivery *delivery = context;

    (void)name;
    if (asks_the_same(before, after))
        return;
    delivery->description_changes++;
    enqueue_interface(JSON_TEXT_AT(before, "spec", "interfaceId"), delivery);
    enqueue_interface(JSON_TEXT_AT(after, "spec", "interfaceId"), delivery);
    if (before &&
        !json_equal(JSON_AT(before, "status", "rollout"), JSON_AT(after, "status", "rollout")))
        delivery->changed(delivery->context);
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
    folders_each(options->store, enqueue_interface, delivery);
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
    map_each(&delivery->files, cancel_job, NULL);
}

void delivery_stop(struct delivery *delivery)
{
    cancel_jobs(delivery);
    kube_queue_stop(delivery->queue);
    kube_informer_stop(delivery->informer);
    kube_queue_free(delivery->queue);
    map_clear(&delivery->files, free_progress);
    map_clear(&delivery->lookouts, free);
    map_clear(&delivery->sparing, NULL);
    free(delivery->in_use);
    buffer_release(&delivery->pinned);
    map_clear(&delivery->interfaces, listing_free);
    stop_free(delivery->stop);
    free(delivery);
}

void delivery_add_interface(struct delivery *delivery, const char *interface_id)
{
    char parsed[BITSTREAM_ID_SIZE];

    if (bitstream_interface_id_parse(interface_id, parsed, &(struct error){ 0 }) < 0)
        return;

    LOCK_SCOPE(&delivery->lock);
    if (map_get(&delivery->interfaces, interface_id))
        return;

    AUTO_FREE char *look = xasprintf("%s/", interface_id);
    map_put(&delivery->interfaces, interface_id, xcalloc(1, sizeof(struct listing)));
    map_put(&delivery->lookouts, look, xcalloc(1, sizeof(struct lookout)));
    kube_queue_add(delivery->queue, look);
}
