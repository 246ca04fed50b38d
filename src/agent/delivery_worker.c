#include "delivery_worker.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/bitstream_report.h>

enum {
    MAX_DOWNLOADS = 4,
    /* Slow servers must not hold up the functions that need no download. */
    WORKERS = MAX_DOWNLOADS + 1,
    TURN_POLL_MS = 250,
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

/* One run of a worker. */
struct job {
    struct delivery *delivery;
    const char *key;
    struct progress *progress;
    struct staging staging;
    bool has_card;
};

static void begin_job(struct job *job, struct stop *cancel)
{
    struct delivery *delivery = job->delivery;

    LOCK_SCOPE(&delivery->lock);
    job->progress = map_get(&delivery->functions, job->key);
    if (!job->progress) {
        job->progress = xcalloc(1, sizeof *job->progress);
        map_put(&delivery->functions, job->key, job->progress);
    }
    job->progress->cancel = cancel;
    if (stop_triggered(delivery->stop))
        stop_trigger(cancel);
    job->staging.cancel = cancel;
    job->staging.inspection = job->progress->inspection;
    job->has_card = map_get(&delivery->interfaces, job->staging.slot.interface_id);
}

static void end_job(struct job *job, bool is_wanted)
{
    LOCK_SCOPE(&job->delivery->lock);
    job->progress->cancel = NULL;
    if (!is_wanted)
        free(map_remove(&job->delivery->functions, job->key));
}

/* True if it is news. A retry goes on showing the last failure, so that the status is at rest. */
static bool record(struct job *job, const char *state, const char *problem)
{
    struct progress *progress = job->progress;

    LOCK_SCOPE(&job->delivery->lock);
    progress->inspection = job->staging.inspection;
    if (stop_triggered(job->staging.cancel) ||
        (progress->retry_delay_ms > 0 && text_equal(state, BITSTREAM_STATE_DOWNLOADING)))
        return false;
    if (text_equal(state, BITSTREAM_STATE_READY))
        progress->retry_delay_ms = progress->retry_at_ms = 0;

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
    if (stop_triggered(job->staging.cancel))
        return;

    int64_t delay_ms = progress->retry_delay_ms * 2 ?: FIRST_RETRY_MS;
    progress->retry_delay_ms = delay_ms < LONGEST_RETRY_MS ? delay_ms : LONGEST_RETRY_MS;
    /* The clock's last digits keep nodes that failed together from coming back together. */
    delay_ms = progress->retry_delay_ms + clock_monotonic_ns() % (progress->retry_delay_ms / 4);
    progress->retry_at_ms = clock_monotonic_ms() + delay_ms;
    kube_queue_add_after(job->delivery->queue, job->key, delay_ms);
}

/* False while the function is backing off, or others have every turn. */
static bool take_turn(struct job *job)
{
    struct delivery *delivery = job->delivery;

    LOCK_SCOPE(&delivery->lock);
    int64_t wait_ms = job->progress->retry_at_ms - clock_monotonic_ms();
    if (wait_ms <= 0 && delivery->download_count < MAX_DOWNLOADS) {
        delivery->download_count++;
        return true;
    }
    kube_queue_add_after(delivery->queue, job->key, wait_ms > 0 ? wait_ms : TURN_POLL_MS);
    return false;
}

static void end_turn(struct delivery *delivery)
{
    LOCK_SCOPE(&delivery->lock);
    delivery->download_count--;
}

static void download(struct job *job)
{
    struct error err = { 0 };

    report(job, BITSTREAM_STATE_DOWNLOADING, "");
    if (!take_turn(job))
        return;

    bool failed = stage_download(&job->staging, &err) < 0;

    end_turn(job->delivery);
    if (!stop_triggered(job->staging.cancel))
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

static int parse_key(const char *key, struct store_entry *ids, struct error *err)
{
    size_t length = strcspn(key, "/");
    AUTO_FREE char *interface_id = xstrndup(key, length);

    if (bitstream_id_parse(interface_id, ids->interface_id, err) < 0)
        return -1;
    return bitstream_store_id_parse(key + length + 1, ids->store_id, err);
}

static int reconcile(const char *key, void *context, struct error *err)
{
    struct delivery *delivery = context;
    struct store_entry ids;

    if (parse_key(key, &ids, err) < 0 ||
        kube_informer_wait(delivery->informer, delivery->stop, -1, err) < 0)
        return 0;

    AUTO(stop_free) struct stop *cancel = stop_new();
    struct job job = {
        .delivery = delivery,
        .key = key,
        .staging.options = delivery->options,
        .staging.slot = { delivery->store, ids.interface_id, ids.store_id },
    };

    /* In this order, a change that the declarations do not show yet cancels the job. */
    begin_job(&job, cancel);
    AUTO_DECLARATIONS struct declarations declared =
        declarations_find(delivery->informer, ids.interface_id, ids.store_id);
    bool is_wanted = declared.count > 0 && job.has_card;

    job.staging.declared = &declared;
    if (is_wanted)
        stage(&job);
    end_job(&job, is_wanted);
    return declared.count > 0 ? 0 : withdraw(delivery, &job.staging.slot, err);
}

void delivery_start_workers(struct delivery *delivery)
{
    METRIC_SERIES(&downloads, "ok");
    METRIC_SERIES(&downloads, "error");
    kube_queue_start(delivery->queue, WORKERS, reconcile, delivery);
}
