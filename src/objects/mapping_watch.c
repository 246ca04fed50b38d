#include <kubefpga/objects/mapping_watch.h>

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kube/queue.h>
#include <kubefpga/mapping/resolve.h>
#include <kubefpga/objects/condition.h>

#include <semaphore.h>
#include <string.h>
#include <sys/queue.h>

enum {
    KIND_COUNT = ARRAY_SIZE(mapping_resources),
    READERS = 4,
    READ_INTERVAL_MS = 100,
    /* A recheck waits this long in all, for a reader and for its read. */
    PATIENCE_MS = 3000,
};

struct recheck {
    TAILQ_ENTRY(recheck) link;
    const struct pod_demand *demand;
    mapping_watch_answer *answer;
    void *context;
    int64_t deadline_ms;
    bool covered; /* by the read under way, which began after it came */
};

TAILQ_HEAD(recheck_list, recheck);

/* A namespace that has open rechecks or was just read. Only its reader removes it. */
struct turn {
    struct recheck_list rechecks;
    int64_t next_read_ms;
};

struct kind_watch {
    struct mapping_watch *watch;
    enum mapping_kind kind;
    struct kube_informer *informer;
};

struct mapping_watch {
    struct kube_client *client;
    struct catalog *catalog;
    void (*changed)(void *context); /* set where statuses are kept */
    void *context;
    struct kind_watch kinds[KIND_COUNT];
    struct kube_queue *reads;     /* of namespaces, so that each gets its turn */
    struct kube_queue *deadlines; /* of namespaces too; its thread never waits for the server */
    struct stop *stop;

    pthread_mutex_t lock;
    struct map turns;
};

struct live_read {
    struct catalog *catalog;
    const char *namespace;
    enum mapping_kind kind;
};

struct awaited_answer {
    sem_t given;
    struct catalog_view *view;
    bool conclusive;
};

const struct kube_resource mapping_resources[2] = {
    [MAPPING_ACCELERATOR_FUNCTION] = { "fpga.intel.com/v2", "acceleratorfunctions" },
    [MAPPING_FPGA_REGION] = { "fpga.intel.com/v2", "fpgaregions" },
};

static struct metric live_reads = {
    .name = "kubefpga_mapping_reads_total",
    .help = "Reads of a namespace's mappings from the API server before a denial, by result.",
    .type = METRIC_COUNTER,
    .labels = { "result" },
};

static bool lacks_mapping(const struct pod_demand *demand, const struct catalog_view *view)
{
    AUTO_RESOLUTION struct resolution resolution = { 0 };
    struct error denial = { 0 };

    return resolve_pod(demand, view, &resolution, &denial) < 0 && denial.code == RESOLVE_UNMAPPED;
}

/* With the lock held, this moves a recheck to those that are answered once it is let go. */
static void take_recheck(struct turn *turn, struct recheck *recheck, struct recheck_list *taken)
{
    TAILQ_REMOVE(&turn->rechecks, recheck, link);
    TAILQ_INSERT_TAIL(taken, recheck, link);
}

static void answer_all(struct recheck_list *rechecks, struct catalog *catalog,
                       const char *namespace, bool conclusive)
{
    for (struct recheck *recheck = TAILQ_FIRST(rechecks), *next; recheck; recheck = next) {
        next = TAILQ_NEXT(recheck, link);
        recheck->answer(catalog_view(catalog, namespace), conclusive, recheck->context);
        free(recheck);
    }
}

/* The watch usually catches up before a read can, and it does so however busy the readers are. */
static void answer_cured(struct mapping_watch *watch, const char *namespace)
{
    struct recheck_list cured = TAILQ_HEAD_INITIALIZER(cured);

    pthread_mutex_lock(&watch->lock);
    struct turn *turn = map_get(&watch->turns, namespace);
    if (turn) {
        AUTO(catalog_view_release)
        struct catalog_view *view = catalog_view(watch->catalog, namespace);

        for (struct recheck *at = TAILQ_FIRST(&turn->rechecks), *next; at; at = next) {
            next = TAILQ_NEXT(at, link);
            if (!lacks_mapping(at->demand, view))
                take_recheck(turn, at, &cured);
        }
    }
    pthread_mutex_unlock(&watch->lock);
    answer_all(&cured, watch->catalog, namespace, true);
}

static struct mapping_status *status_from_json(const json_t *object)
{
    const char *namespace = JSON_TEXT_AT(object, "metadata", "namespace");
    const json_t *condition = condition_find(JSON_AT(object, "status", "conditions"), "Available");
    size_t namespace_size = strlen(namespace) + 1;
    struct mapping_status *status = xmalloc(sizeof *status + namespace_size);

    status->generation = json_integer_value(JSON_AT(object, "metadata", "generation"));
    status->observed_generation =
        json_integer_value(JSON_AT(object, "status", "observedGeneration"));
    status->devices = json_integer_value(JSON_AT(object, "status", "devices"));
    status->available = text_equal(JSON_TEXT_AT(condition, "status"), "True");
    TEXT_COPY(status->reason, JSON_TEXT_AT(condition, "reason"));
    TEXT_COPY(status->since.text, JSON_TEXT_AT(condition, "lastTransitionTime"));
    memcpy(status->namespace, namespace, namespace_size);
    return status;
}

/* A watch that keeps no statuses caches the bare mappings, which spares the webhook's memory. */
static void *compact_bare(json_t *object, void *kind)
{
    return mapping_from_json(((const struct kind_watch *)kind)->kind, object);
}

static void free_bare(void *mapping)
{
    mapping_release(mapping);
}

static void *compact_with_status(json_t *object, void *kind)
{
    struct watched_mapping *watched = xmalloc(sizeof *watched);

    *watched = (struct watched_mapping){ compact_bare(object, kind), status_from_json(object) };
    return watched;
}

static void free_with_status(void *item)
{
    struct watched_mapping *watched = item;

    mapping_release(watched->mapping);
    free(watched->status);
    free(watched);
}

static void on_change(const char *key, const void *before, const void *after, void *context)
{
    const struct kind_watch *kind = context;
    struct mapping_watch *watch = kind->watch;
    void *item = (void *)(after ?: before);
    struct mapping *mapping = watch->changed ? ((struct watched_mapping *)item)->mapping : item;
    AUTO_FREE char *namespace = xstrndup(key, strcspn(key, "/"));

    if (after)
        catalog_put(watch->catalog, namespace, mapping_retain(mapping));
    else
        catalog_remove(watch->catalog, namespace, kind->kind, mapping->name);
    answer_cured(watch, namespace);
    if (watch->changed)
        watch->changed(watch->context);
}

static int add_live_mapping(json_t *object, void *context, struct error *err)
{
    const struct live_read *read = context;

    (void)err;
    catalog_put(read->catalog, read->namespace, mapping_from_json(read->kind, object));
    return 0;
}

static struct catalog *read_live(struct mapping_watch *watch, const char *namespace,
                                 int64_t deadline_ms, struct error *err)
{
    AUTO(catalog_free) struct catalog *catalog = catalog_new();

    for (size_t i = 0; i < KIND_COUNT; i++) {
        struct live_read read = { catalog, namespace, watch->kinds[i].kind };
        struct kube_target target = { &mapping_resources[i], .namespace = namespace,
                                      .fields = { kube_spec_and_status_fields } };
        struct kube_limits limits = { deadline_ms - clock_monotonic_ms(), watch->stop };

        if (limits.timeout_ms <= 0) {
            error_set(err, "no time is left for the read");
            return NULL;
        }
        if (kube_list(watch->client, &target, add_live_mapping, &read, &limits, err) < 0)
            return NULL;
    }
    return STEAL(catalog);
}

/* Returns the deadline for a read that is to begin now, or 0 for none. */
static int64_t begin_read(struct mapping_watch *watch, const char *namespace)
{
    LOCK_SCOPE(&watch->lock);
    struct turn *turn = map_get(&watch->turns, namespace);
    int64_t now = clock_monotonic_ms(), deadline = 0;

    if (!turn)
        return 0;
    if (now >= turn->next_read_ms) {
        if (TAILQ_EMPTY(&turn->rechecks)) {
            free(map_remove(&watch->turns, namespace));
            return 0;
        }
        for (struct recheck *at = TAILQ_FIRST(&turn->rechecks); at; at = TAILQ_NEXT(at, link)) {
            at->covered = true;
            deadline = at->deadline_ms;
        }
        turn->next_read_ms = now + READ_INTERVAL_MS;
    }
    kube_queue_add_after(watch->reads, namespace, turn->next_read_ms - now);
    return deadline;
}

static void answer_covered(struct mapping_watch *watch, const char *namespace, struct catalog *live)
{
    struct recheck_list covered = TAILQ_HEAD_INITIALIZER(covered);

    pthread_mutex_lock(&watch->lock);
    struct turn *turn = map_get(&watch->turns, namespace);
    while (!TAILQ_EMPTY(&turn->rechecks) && TAILQ_FIRST(&turn->rechecks)->covered)
        take_recheck(turn, TAILQ_FIRST(&turn->rechecks), &covered);
    pthread_mutex_unlock(&watch->lock);
    answer_all(&covered, live ? live : watch->catalog, namespace, live != NULL);
}

static int take_turn(const char *namespace, void *context, struct error *err)
{
    struct mapping_watch *watch = context;
    int64_t deadline = begin_read(watch, namespace);

    if (!deadline)
        return 0;
    AUTO(catalog_free) struct catalog *live = read_live(watch, namespace, deadline, err);

    series_add(METRIC_SERIES(&live_reads, live ? "success" : "error"), 1);
    /* The informers warn of the same trouble. */
    if (!live)
        log_debug("cannot read mappings; going by the cache", LOG_ERROR(err));
    answer_covered(watch, namespace, live);
    return 0;
}

/* Rechecks are in the order of their deadlines. */
static int answer_overdue(const char *namespace, void *context, struct error *err)
{
    struct mapping_watch *watch = context;
    struct recheck_list overdue = TAILQ_HEAD_INITIALIZER(overdue);

    (void)err;
    pthread_mutex_lock(&watch->lock);
    struct turn *turn = map_get(&watch->turns, namespace);
    while (turn && !TAILQ_EMPTY(&turn->rechecks)) {
        struct recheck *oldest = TAILQ_FIRST(&turn->rechecks);
        int64_t left_ms = oldest->deadline_ms - clock_monotonic_ms();

        if (left_ms > 0) {
            kube_queue_add_after(watch->deadlines, namespace, left_ms);
            break;
        }
        take_recheck(turn, oldest, &overdue);
    }
    pthread_mutex_unlock(&watch->lock);
    answer_all(&overdue, watch->catalog, namespace, false);
    return 0;
}

void mapping_watch_recheck(struct mapping_watch *watch, const char *namespace,
                           const struct pod_demand *demand, mapping_watch_answer *answer,
                           void *context)
{
    /* Under the lock, a change is either in this view or finds the recheck waiting. */
    pthread_mutex_lock(&watch->lock);
    struct catalog_view *view = catalog_view(watch->catalog, namespace);

    /* No mapping is without a namespace, and a read without one would list them all. */
    if (!namespace[0] || !lacks_mapping(demand, view)) {
        pthread_mutex_unlock(&watch->lock);
        answer(view, true, context);
        return;
    }

    struct turn *turn = map_get(&watch->turns, namespace);
    if (!turn) {
        turn = xcalloc(1, sizeof *turn);
        TAILQ_INIT(&turn->rechecks);
        map_put(&watch->turns, namespace, turn);
        /* From here on it queues itself, until it has nothing left to do. */
        kube_queue_add(watch->reads, namespace);
    }
    struct recheck *recheck = xmalloc(sizeof *recheck);
    *recheck = (struct recheck){ .demand = demand,
                                 .answer = answer,
                                 .context = context,
                                 .deadline_ms = clock_monotonic_ms() + PATIENCE_MS };
    TAILQ_INSERT_TAIL(&turn->rechecks, recheck, link);
    kube_queue_add_after(watch->deadlines, namespace, PATIENCE_MS);
    pthread_mutex_unlock(&watch->lock);
    catalog_view_release(view);
}

static void wake_waiter(struct catalog_view *view, bool conclusive, void *context)
{
    struct awaited_answer *awaited = context;

    awaited->view = view;
    awaited->conclusive = conclusive;
    sem_post(&awaited->given);
}

struct catalog_view *mapping_watch_recheck_wait(struct mapping_watch *watch, const char *namespace,
                                                const struct pod_demand *demand, bool *conclusive)
{
    struct awaited_answer awaited = { 0 };

    sem_init(&awaited.given, 0, 0);
    mapping_watch_recheck(watch, namespace, demand, wake_waiter, &awaited);
    while (sem_wait(&awaited.given) < 0)
        continue; /* a signal came */
    sem_destroy(&awaited.given);
    *conclusive = awaited.conclusive;
    return awaited.view;
}

struct mapping_watch *mapping_watch_start(struct kube_client *client, struct catalog *catalog,
                                          void (*changed)(void *context), void *context)
{
    struct mapping_watch *watch = xcalloc(1, sizeof *watch);

    watch->client = client;
    watch->catalog = catalog;
    watch->changed = changed;
    watch->context = context;
    watch->stop = stop_new();
    watch->reads = kube_queue_new("mapping-reads");
    watch->deadlines = kube_queue_new("mapping-deadlines");
    pthread_mutex_init(&watch->lock, NULL);
    kube_queue_start(watch->reads, READERS, take_turn, watch);
    kube_queue_start(watch->deadlines, 1, answer_overdue, watch);

    for (size_t i = 0; i < KIND_COUNT; i++) {
        struct kind_watch *kind = &watch->kinds[i];
        struct kube_informer_options options = {
            .target = { &mapping_resources[i], .fields = { kube_spec_and_status_fields } },
            .compact = changed ? compact_with_status : compact_bare,
            .free_item = changed ? free_with_status : free_bare,
            .changed = on_change,
            .context = kind,
        };

        kind->watch = watch;
        kind->kind = (enum mapping_kind)i;
        kind->informer = kube_informer_start(client, &options);
    }
    return watch;
}

static void answer_from_catalog(const char *namespace, void *value, void *context)
{
    struct turn *turn = value;

    answer_all(&turn->rechecks, context, namespace, false);
}

void mapping_watch_stop(struct mapping_watch *watch)
{
    if (!watch)
        return;
    stop_trigger(watch->stop);
    for (size_t i = 0; i < KIND_COUNT; i++)
        kube_informer_stop(watch->kinds[i].informer);
    kube_queue_free(watch->reads);
    kube_queue_free(watch->deadlines);
    map_each(&watch->turns, answer_from_catalog, watch->catalog);
    map_clear(&watch->turns, free);
    pthread_mutex_destroy(&watch->lock);
    stop_free(watch->stop);
    free(watch);
}

int mapping_watch_ready(struct mapping_watch *watch, struct error *why_not)
{
    for (size_t i = 0; i < KIND_COUNT; i++) {
        if (kube_informer_ready(watch->kinds[i].informer, why_not) < 0)
            return -1;
    }
    return 0;
}

struct kube_items mapping_watch_list(struct mapping_watch *watch, enum mapping_kind kind)
{
    return kube_informer_list(watch->kinds[kind].informer);
}
