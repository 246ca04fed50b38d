#include "mapping_rechecks.h"

#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/kube/queue.h>
#include <kubefpga/mapping/resolve.h>
#include <kubefpga/objects/bitstream.h>

#include <sys/queue.h>

enum {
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

struct rechecks {
    struct kube_client *client;
    struct catalog *catalog;
    struct kube_queue *reads;     /* of namespaces, so that each gets its turn */
    struct kube_queue *deadlines; /* of namespaces too; its thread never waits for the server */
    struct stop *stop;

    pthread_mutex_t lock;
    struct map turns;
};

struct live_read {
    struct rechecks *all;
    struct catalog *catalog;
    const char *namespace;
    int64_t deadline_ms;
    enum mapping_kind kind;
};

static const struct pick_field id_fields[] = {
    { PICK_KEY("interfaceId") },
    { PICK_KEY("afuId") },
    { 0 },
};

static const struct pick_field good_build_fields[] = {
    { PICK_KEY("afuId"), .selects = true },
    { 0 },
};

static const struct pick_field status_fields[] = {
    { PICK_KEY("goodBuilds"), .type = PICK_LIST, .fields = good_build_fields },
    { 0 },
};

const struct pick_field mapping_bitstream_fields[] = {
    { PICK_KEY("status"), .type = PICK_OBJECT, .fields = status_fields },
    { PICK_KEY("spec"), .type = PICK_OBJECT, .fields = id_fields },
    { 0 },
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
void rechecks_answer_cured(struct rechecks *all, const char *namespace)
{
    struct recheck_list cured = TAILQ_HEAD_INITIALIZER(cured);

    pthread_mutex_lock(&all->lock);
    struct turn *turn = map_get(&all->turns, namespace);
    if (turn) {
        AUTO(catalog_view_release)
        struct catalog_view *view = catalog_view(all->catalog, namespace);

        for (struct recheck *at = TAILQ_FIRST(&turn->rechecks), *next; at; at = next) {
            next = TAILQ_NEXT(at, link);
            if (!lacks_mapping(at->demand, view))
                take_recheck(turn, at, &cured);
        }
    }
    pthread_mutex_unlock(&all->lock);
    answer_all(&cured, all->catalog, namespace, true);
}

bool mapping_read_was_refused(const struct error *err)
{
    return err->code == KUBE_NOT_FOUND || err->code == KUBE_FORBIDDEN;
}

static int limits_of(const struct live_read *read, struct kube_limits *limits, struct error *err)
{
    *limits = (struct kube_limits){ read->deadline_ms - clock_monotonic_ms(), read->all->stop };
    return limits->timeout_ms > 0 ? 0 : error_set(err, "no time is left for the read");
}

/* Only one that the watch lacks is asked for, since a Bitstream seldom gets other IDs. */
static int add_live_bitstream(const struct live_read *read, const char *name, struct error *err)
{
    const struct kube_target target = { &kube_bitstreams, .name = name,
                                        .fields = { mapping_bitstream_fields } };
    struct kube_limits limits;
    struct declared_ids ids;

    if (!catalog_get_bitstream(read->all->catalog, name, &ids)) {
        if (limits_of(read, &limits, err) < 0)
            return -1;

        json_auto_t *object = kube_get(read->all->client, &target, &limits, err);
        if (!object && !mapping_read_was_refused(err))
            return -1;
        if (mapping_read_bitstream(object, &ids, &(struct error){ 0 }) < 0)
            return 0;
    }
    catalog_set_bitstream(read->catalog, name, &ids);
    return 0;
}

static int add_live_bitstreams(const struct live_read *read, struct error *err)
{
    AUTO(catalog_view_release)
    struct catalog_view *view = catalog_view(read->catalog, read->namespace);

    for (size_t i = 0; i < view->count; i++) {
        for (char **name = view->mappings[i]->bitstreams; name && *name; name++) {
            if (add_live_bitstream(read, *name, err) < 0)
                return -1;
        }
    }
    return 0;
}

static int add_live_mapping(json_t *object, void *context, struct error *err)
{
    const struct live_read *read = context;

    (void)err;
    catalog_put(read->catalog, read->namespace, mapping_from_json(read->kind, object));
    return 0;
}

static struct catalog *read_live(struct rechecks *all, const char *namespace, int64_t deadline_ms,
                                 struct error *err)
{
    AUTO(catalog_free) struct catalog *catalog = catalog_new();
    struct live_read read = { all, catalog, namespace, .deadline_ms = deadline_ms };

    catalog_set_shell_policy(catalog, catalog_shell_policy(all->catalog));
    for (size_t i = 0; i < MAPPING_KINDS; i++) {
        struct kube_target target = { &mapping_resources[i], .namespace = namespace,
                                      .fields = { kube_spec_and_status_fields } };
        struct kube_limits limits;

        read.kind = (enum mapping_kind)i;
        if (limits_of(&read, &limits, err) < 0)
            return NULL;
        if (kube_list(all->client, &target, add_live_mapping, &read, &limits, err) < 0 &&
            !(read.kind == MAPPING_FPGA_FUNCTION && mapping_read_was_refused(err)))
            return NULL;
    }
    return add_live_bitstreams(&read, err) == 0 ? STEAL(catalog) : NULL;
}

/* Returns the deadline for a read that is to begin now, or 0 for none. */
static int64_t begin_read(struct rechecks *all, const char *namespace)
{
    LOCK_SCOPE(&all->lock);
    struct turn *turn = map_get(&all->turns, namespace);
    int64_t now = clock_monotonic_ms(), deadline = 0;

    if (!turn)
        return 0;
    if (now >= turn->next_read_ms) {
        if (TAILQ_EMPTY(&turn->rechecks)) {
            free(map_remove(&all->turns, namespace));
            return 0;
        }
        for (struct recheck *at = TAILQ_FIRST(&turn->rechecks); at; at = TAILQ_NEXT(at, link)) {
            at->covered = true;
            deadline = at->deadline_ms;
        }
        turn->next_read_ms = now + READ_INTERVAL_MS;
    }
    kube_queue_add_after(all->reads, namespace, turn->next_read_ms - now);
    return deadline;
}

static void answer_covered(struct rechecks *all, const char *namespace, struct catalog *live)
{
    struct recheck_list covered = TAILQ_HEAD_INITIALIZER(covered);

    pthread_mutex_lock(&all->lock);
    struct turn *turn = map_get(&all->turns, namespace);
    while (!TAILQ_EMPTY(&turn->rechecks) && TAILQ_FIRST(&turn->rechecks)->covered)
        take_recheck(turn, TAILQ_FIRST(&turn->rechecks), &covered);
    pthread_mutex_unlock(&all->lock);
    answer_all(&covered, live ? live : all->catalog, namespace, live != NULL);
}

static int take_turn(const char *namespace, void *context, struct error *err)
{
    struct rechecks *all = context;
    int64_t deadline = begin_read(all, namespace);

    if (!deadline)
        return 0;
    AUTO(catalog_free) struct catalog *live = read_live(all, namespace, deadline, err);

    series_add(METRIC_SERIES(&live_reads, live ? "success" : "error"), 1);
    /* The informers warn of the same trouble. */
    if (!live)
        log_debug("cannot read mappings; going by the cache", LOG_ERROR(err));
    answer_covered(all, namespace, live);
    return 0;
}

/* Rechecks are in the order of their deadlines. */
static int answer_overdue(const char *namespace, void *context, struct error *err)
{
    struct rechecks *all = context;
    struct recheck_list overdue = TAILQ_HEAD_INITIALIZER(overdue);

    (void)err;
    pthread_mutex_lock(&all->lock);
    struct turn *turn = map_get(&all->turns, namespace);
    while (turn && !TAILQ_EMPTY(&turn->rechecks)) {
        struct recheck *oldest = TAILQ_FIRST(&turn->rechecks);
        int64_t left_ms = oldest->deadline_ms - clock_monotonic_ms();

        if (left_ms > 0) {
            kube_queue_add_after(all->deadlines, namespace, left_ms);
            break;
        }
        take_recheck(turn, oldest, &overdue);
    }
    pthread_mutex_unlock(&all->lock);
    answer_all(&overdue, all->catalog, namespace, false);
    return 0;
}

void rechecks_add(struct rechecks *all, const char *namespace, const struct pod_demand *demand,
                  mapping_watch_answer *answer, void *context)
{
    /* Under the lock, a change is either in this view or finds the recheck waiting. */
    pthread_mutex_lock(&all->lock);
    struct catalog_view *view = catalog_view(all->catalog, namespace);

    /* No mapping is without a namespace, and a read without one would list them all. */
    if (!namespace[0] || !lacks_mapping(demand, view)) {
        pthread_mutex_unlock(&all->lock);
        answer(view, true, context);
        return;
    }

    struct turn *turn = map_get(&all->turns, namespace);
    if (!turn) {
        turn = xcalloc(1, sizeof *turn);
        TAILQ_INIT(&turn->rechecks);
        map_put(&all->turns, namespace, turn);
        /* From here on it queues itself, until it has nothing left to do. */
        kube_queue_add(all->reads, namespace);
    }
    struct recheck *recheck = xmalloc(sizeof *recheck);
    *recheck = (struct recheck){ .demand = demand,
                                 .answer = answer,
                                 .context = context,
                                 .deadline_ms = clock_monotonic_ms() + PATIENCE_MS };
    TAILQ_INSERT_TAIL(&turn->rechecks, recheck, link);
    kube_queue_add_after(all->deadlines, namespace, PATIENCE_MS);
    pthread_mutex_unlock(&all->lock);
    catalog_view_release(view);
}

static void answer_from_catalog(const char *namespace, void *value, void *context)
{
    struct turn *turn = value;

    answer_all(&turn->rechecks, context, namespace, false);
}

struct rechecks *rechecks_start(struct kube_client *client, struct catalog *catalog,
                                struct stop *stop)
{
    struct rechecks *all = xmalloc(sizeof *all);

    *all = (struct rechecks){
        .client = client,
        .catalog = catalog,
        .reads = kube_queue_new("mapping-reads"),
        .deadlines = kube_queue_new("mapping-deadlines"),
        .stop = stop,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    kube_queue_start(all->reads, READERS, take_turn, all);
    kube_queue_start(all->deadlines, 1, answer_overdue, all);
    return all;
}

void rechecks_stop(struct rechecks *all)
{
    kube_queue_free(all->reads);
    kube_queue_free(all->deadlines);
    map_each(&all->turns, answer_from_catalog, all->catalog);
    map_clear(&all->turns, free);
    pthread_mutex_destroy(&all->lock);
    free(all);
}
