#include <kubefpga/kube/queue.h>

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/set.h>
#include <kubefpga/kube/client.h>

#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

enum {
    FIRST_RETRY_MS = 5,
    MAX_RETRY_MS = 1000000,
    MAX_DOUBLINGS = 20,
    /* All keys together retry ten times a second, after a burst. */
    RETRY_INTERVAL_MS = 100,
    RETRY_BURST = 100,
};

/* Exists while it is wanted, delayed or running. */
struct work {
    const char *key;                /* the bytes just after it */
    TAILQ_ENTRY(work) ready_link;   /* while wanted and not running */
    TAILQ_ENTRY(work) delayed_link; /* while delayed */
    bool wanted;
    bool delayed;
    bool running;
    unsigned failures;
    int64_t due_ms;
};

TAILQ_HEAD(work_list, work);

struct kube_queue {
    char *name;
    kube_reconciler *reconcile;
    void *context;
    pthread_t *workers;
    size_t worker_count;
    struct series *depth;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct set works;
    struct work_list ready;
    struct work_list delayed; /* the earliest first */
    int64_t next_retry_ms;
    bool stopping;
};

static struct metric queue_depth = {
    .name = "kubefpga_queue_depth",
    .help = "Keys that wait for a worker.",
    .type = METRIC_GAUGE,
    .labels = { "queue" },
};

static struct metric reconciles = {
    .name = "kubefpga_reconciles_total",
    .help = "Keys reconciled, by result.",
    .type = METRIC_COUNTER,
    .labels = { "queue", "result" },
};

static struct metric reconcile_duration = {
    .name = "kubefpga_reconcile_duration_seconds",
    .help = "Time taken to reconcile a key.",
    .type = METRIC_HISTOGRAM,
    .labels = { "queue" },
    .buckets = { 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30 },
};

static struct work *find_or_add(struct kube_queue *queue, const char *key)
{
    struct work *work = set_get(&queue->works, key);

    if (!work) {
        size_t key_size = strlen(key) + 1;

        work = xcalloc(1, sizeof *work + key_size);
        work->key = memcpy(work + 1, key, key_size);
        set_put(&queue->works, work);
    }
    return work;
}

static void make_ready(struct kube_queue *queue, struct work *work)
{
    TAILQ_INSERT_TAIL(&queue->ready, work, ready_link);
    series_add(queue->depth, 1);
    pthread_cond_signal(&queue->changed);
}

static void want(struct kube_queue *queue, struct work *work)
{
    if (!work->wanted && !work->running)
        make_ready(queue, work);
    work->wanted = true;
}

static void delay(struct kube_queue *queue, struct work *work, int64_t due_ms)
{
    if (work->delayed && work->due_ms <= due_ms)
        return;
    if (work->delayed)
        TAILQ_REMOVE(&queue->delayed, work, delayed_link);
    work->delayed = true;
    work->due_ms = due_ms;

    /* Most delays end after all the others, so look from the back. */
    struct work *earlier = TAILQ_LAST(&queue->delayed, work_list);
    while (earlier && earlier->due_ms > due_ms)
        earlier = TAILQ_PREV(earlier, work_list, delayed_link);
    if (earlier) {
        TAILQ_INSERT_AFTER(&queue->delayed, earlier, work, delayed_link);
    } else {
        TAILQ_INSERT_HEAD(&queue->delayed, work, delayed_link);
        /* Every idle worker is to wake by the new time, since any of them may get work before. */
        pthread_cond_broadcast(&queue->changed);
    }
}

static void want_due_work(struct kube_queue *queue)
{
    int64_t now = clock_monotonic_ms();
    struct work *work;

    while ((work = TAILQ_FIRST(&queue->delayed)) && work->due_ms <= now) {
        TAILQ_REMOVE(&queue->delayed, work, delayed_link);
        work->delayed = false;
        want(queue, work);
    }
}

/* Waits for work. NULL once the queue is stopping. */
static struct work *take(struct kube_queue *queue)
{
    LOCK_SCOPE(&queue->lock);
    while (!queue->stopping) {
        want_due_work(queue);

        struct work *work = TAILQ_FIRST(&queue->ready);
        if (work) {
            TAILQ_REMOVE(&queue->ready, work, ready_link);
            series_add(queue->depth, -1);
            work->wanted = false;
            work->running = true;
            return work;
        }
        if (TAILQ_EMPTY(&queue->delayed))
            pthread_cond_wait(&queue->changed, &queue->lock);
        else
            clock_wait_until(&queue->changed, &queue->lock, TAILQ_FIRST(&queue->delayed)->due_ms);
    }
    return NULL;
}

static int64_t retry_time(struct kube_queue *queue, unsigned earlier_failures)
{
    int64_t now = clock_monotonic_ms();
    int64_t backoff = (int64_t)FIRST_RETRY_MS << MIN(earlier_failures, MAX_DOUBLINGS);

    queue->next_retry_ms =
        MAX(queue->next_retry_ms, now - (int64_t)RETRY_BURST * RETRY_INTERVAL_MS);
    queue->next_retry_ms += RETRY_INTERVAL_MS;
    return MAX(now + MIN(backoff, MAX_RETRY_MS), queue->next_retry_ms);
}

static void finish(struct kube_queue *queue, struct work *work, bool failed)
{
    LOCK_SCOPE(&queue->lock);
    work->running = false;
    if (failed)
        delay(queue, work, retry_time(queue, work->failures++));
    else
        work->failures = 0;

    if (work->wanted)
        make_ready(queue, work);
    else if (!work->delayed)
        free(set_remove(&queue->works, work->key));
}

static void *run_worker(void *context)
{
    struct kube_queue *queue = context;
    struct work *work;

    while ((work = take(queue))) {
        struct error err = { 0 };
        int64_t started = clock_monotonic_ns();
        bool failed = queue->reconcile(work->key, queue->context, &err) < 0;

        series_observe(METRIC_SERIES(&reconcile_duration, queue->name),
                       (double)(clock_monotonic_ns() - started) / 1e9);
        series_add(METRIC_SERIES(&reconciles, queue->name, failed ? "error" : "success"), 1);
        if (failed) {
            enum log_level level = err.code == KUBE_CONFLICT ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING;

            LOG_AT(level, "cannot reconcile; retrying", LOG_TEXT("queue", queue->name),
                   LOG_TEXT("key", work->key), LOG_ERROR(&err), { 0 });
        }
        finish(queue, work, failed);
    }
    return NULL;
}

struct kube_queue *kube_queue_new(const char *name)
{
    struct kube_queue *queue = xcalloc(1, sizeof *queue);

    queue->name = xstrdup(name);
    queue->depth = METRIC_SERIES(&queue_depth, name);
    queue->next_retry_ms = INT64_MIN;
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->changed, NULL);
    TAILQ_INIT(&queue->ready);
    TAILQ_INIT(&queue->delayed);
    return queue;
}

void kube_queue_start(struct kube_queue *queue, size_t workers, kube_reconciler *reconcile,
                      void *context)
{
    queue->reconcile = reconcile;
    queue->context = context;
    queue->workers = xcalloc(workers, sizeof *queue->workers);
    while (queue->worker_count < workers)
        queue->workers[queue->worker_count++] = xthread_start(queue->name, run_worker, queue);
}

void kube_queue_add(struct kube_queue *queue, const char *key)
{
    LOCK_SCOPE(&queue->lock);
    want(queue, find_or_add(queue, key));
}

void kube_queue_add_after(struct kube_queue *queue, const char *key, int64_t delay_ms)
{
    LOCK_SCOPE(&queue->lock);
    delay(queue, find_or_add(queue, key), clock_monotonic_ms() + delay_ms);
}

void kube_queue_stop(struct kube_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->stopping = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);

    while (queue->worker_count > 0)
        pthread_join(queue->workers[--queue->worker_count], NULL);
}

void kube_queue_free(struct kube_queue *queue)
{
    if (!queue)
        return;
    kube_queue_stop(queue);
    series_set(queue->depth, 0);
    set_clear(&queue->works, free);
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
    free(queue->workers);
    free(queue->name);
    free(queue);
}
