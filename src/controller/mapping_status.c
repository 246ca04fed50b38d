/*
 * Keeps the status of every mapping current. A round writes only so many statuses: first those
 * whose condition has changed, and then as many counts as count_pace.h allows.
 */
#include "availability.h"
#include "count_pace.h"
#include "jobs.h"
#include "mapping_gauges.h"
#include "writes.h"

#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>

enum {
    WRITES_PER_ROUND = COUNT_PACE_BATCH, /* for conditions, and again for counts */
    RETRY_MS = 10000, /* at most, after a failure or finding a CRD that has no status */
};

enum part {
    PART_CONDITION,
    PART_COUNT,
    PARTS,
};

/* What one round leaves to the next. */
struct mapping_rounds {
    bool has_status[MAPPING_KINDS];
    int64_t discover_at_ms[MAPPING_KINDS];
    /* The next round goes on after these keys, so that a flapping card starves no mapping. */
    char *cursors[PARTS];
    struct count_pace pace;

    pthread_mutex_t lock; /* for the gauges; only the job's one worker uses the rest */
    struct mapping_gauges gauges;
};

struct outdated {
    const struct kube_cached *cached;
    struct mapping *mapping; /* which may have the message */
    struct availability wanted;
};

/* The first statuses in which one part is outdated: after its cursor, and then up to it. */
struct backlog {
    struct outdated items[2][WRITES_PER_ROUND];
    size_t counts[2];
    size_t total;
};

struct round {
    struct mapping_rounds *rounds;
    struct kube_items mappings[MAPPING_KINDS];
    struct backlog backlogs[PARTS];
    struct mapping_gauges gauges;
    bool depends_on_loads;
    bool has_written;
};

static void collect_metrics(void *context)
{
    struct mapping_rounds *rounds = context;

    LOCK_SCOPE(&rounds->lock);
    mapping_gauges_show(&rounds->gauges);
}

struct mapping_rounds *mapping_rounds_new(void)
{
    struct mapping_rounds *rounds = xmalloc(sizeof *rounds);

    *rounds = (struct mapping_rounds){ .lock = PTHREAD_MUTEX_INITIALIZER };
    metrics_add_collector(collect_metrics, rounds);
    return rounds;
}

void mapping_rounds_free(struct mapping_rounds *rounds)
{
    metrics_remove_collector(collect_metrics, rounds);
    mapping_gauges_release(&rounds->gauges);
    for (size_t part = 0; part < PARTS; part++)
        free(rounds->cursors[part]);
    free(rounds);
}

static void publish_gauges(struct round *round)
{
    struct mapping_rounds *rounds = round->rounds;

    LOCK_SCOPE(&rounds->lock);
    mapping_gauges_release(&rounds->gauges);
    rounds->gauges = round->gauges;
    rounds->gauges.outdated_counts = round->backlogs[PART_COUNT].total;
}

/* Intel's CRDs have no status, and may be replaced by ours at any time. */
static bool kind_has_status(struct controller *controller, size_t kind)
{
    const struct kube_resource *resource = &mapping_resources[kind];
    struct mapping_rounds *rounds = controller->mapping_rounds;
    struct error err = { 0 };

    if (!rounds->has_status[kind] && clock_monotonic_ms() >= rounds->discover_at_ms[kind]) {
        json_auto_t *served =
            kube_discover(controller->client, resource->api_version, &controller->limits, &err);

        rounds->has_status[kind] = kube_discovery_has(served, resource->plural, "status");
        if (!rounds->has_status[kind])
            rounds->discover_at_ms[kind] = clock_monotonic_ms() + RETRY_MS;
    }
    return rounds->has_status[kind];
}

static void note_outdated(struct round *round, enum part part, struct outdated outdated)
{
    struct backlog *backlog = &round->backlogs[part];
    const char *cursor = round->rounds->cursors[part];
    bool wrapped = cursor && strcmp(outdated.cached->key, cursor) <= 0;

    backlog->total++;
    if (backlog->counts[wrapped] == WRITES_PER_ROUND)
        return;
    mapping_retain(outdated.mapping);
    backlog->items[wrapped][backlog->counts[wrapped]++] = outdated;
}

static void judge_mapping(struct round *round, const struct kube_cached *cached,
                          struct supply *supply)
{
    const struct watched_mapping *watched = cached->item;
    const struct mapping_status *status = &watched->status;
    struct mapping *mapping = (struct mapping *)catalog_view_find(
        supply->namespace, watched->mapping->kind, watched->mapping->name);

    /* The catalog follows the cache, and then there is another round. */
    if (!mapping)
        return;

    struct availability wanted = availability_of(mapping, supply);
    bool condition_is_current = status->observed_generation == status->generation &&
                                status->available == wanted.condition.holds &&
                                text_equal(status->reason, wanted.condition.reason) &&
                                text_equal(status->message, wanted.condition.message);

    mapping_gauges_add(&round->gauges, mapping, &wanted);
    /* In mode dra, such a mapping counts the ports that hold its function. */
    round->depends_on_loads |= supply->claims && mapping->mode == MAPPING_MODE_AF;
    if (!round->rounds->has_status[mapping->kind])
        return;
    if (!condition_is_current)
        note_outdated(round, PART_CONDITION, (struct outdated){ cached, mapping, wanted });
    else if (status->devices != (json_int_t)wanted.devices)
        note_outdated(round, PART_COUNT, (struct outdated){ cached, mapping, wanted });
}

static void find_outdated(const struct controller *controller, struct round *round)
{
    AUTO_FLEET_VIEW struct fleet_view fleet = fleet_view(controller->fleet, NULL);
    AUTO_SURVEY struct survey survey = fleet_survey(controller->fleet);
    AUTO_DECLARATIONS struct declarations declared =
        declarations_find(controller->bitstreams, NULL, NULL);
    AUTO_SUPPLY struct supply supply = { .survey = &survey,
                                         .declared = &declared,
                                         .claims = controller->options->claims };
    AUTO(catalog_view_release) struct catalog_view *view = NULL;

    supply_add(&supply, fleet.nodes, fleet.count);
    for (size_t kind = 0; kind < MAPPING_KINDS; kind++) {
        for (size_t i = 0; i < round->mappings[kind].count; i++) {
            const struct kube_cached *cached = round->mappings[kind].cached[i];
            const struct watched_mapping *watched = cached->item;

            if (!view || !text_equal(view->namespace, watched->status.namespace)) {
                catalog_view_release(view);
                view = catalog_view(controller->catalog, watched->status.namespace);
                supply_offer_to(&supply, view);
            }
            judge_mapping(round, cached, &supply);
        }
    }
}

static json_t *describe_status(const struct mapping_status *before,
                               const struct availability *wanted)
{
    json_t *condition = condition_to_json(&wanted->condition, NULL, clock_wall_us());

    if (before->since[0] && before->available == wanted->condition.holds)
        json_object_set_new(condition, "lastTransitionTime", json_string(before->since));
    json_object_set_new(condition, "observedGeneration", json_integer(before->generation));
    return json_pack("{s:I, s:I, s:[o]}", "devices", (json_int_t)wanted->devices,
                     "observedGeneration", before->generation, "conditions", condition);
}

static int write_outdated(struct controller *controller, const struct outdated *outdated,
                          struct error *err)
{
    struct mapping_rounds *rounds = controller->mapping_rounds;
    const struct watched_mapping *watched = outdated->cached->item;
    enum mapping_kind kind = watched->mapping->kind;
    const struct status_owner owner = { &mapping_resources[kind], mapping_kind_name(kind),
                                        watched->status.namespace, watched->mapping->name,
                                        outdated->cached->version };

    if (!kind_has_status(controller, kind))
        return error_set_code(err, KUBE_NOT_FOUND, "the CRD has no status");

    json_auto_t *status = describe_status(&watched->status, &outdated->wanted);
    if (write_status(controller, owner, status, err) == 0)
        return 0;
    /* The mapping or its CRD's status has gone: ask which. */
    if (err->code == KUBE_NOT_FOUND)
        rounds->has_status[kind] = false;
    return -1;
}

/* The watch reports each write, which starts the round that takes what this one leaves. */
static void write_backlog(struct controller *controller, struct round *round, enum part part,
                          size_t writes, struct error *err)
{
    const struct backlog *backlog = &round->backlogs[part];
    char **cursor = &round->rounds->cursors[part];

    for (size_t wrapped = 0; wrapped < ARRAY_SIZE(backlog->items); wrapped++) {
        for (size_t i = 0; i < backlog->counts[wrapped] && writes > 0; i++, writes--) {
            const struct outdated *outdated = &backlog->items[wrapped][i];
            struct error failure = { 0 };

            free(*cursor);
            *cursor = xstrdup(outdated->cached->key);
            if (write_outdated(controller, outdated, &failure) == 0)
                round->has_written = true;
            else if (!write_was_stale(&failure))
                *err = failure;
        }
    }
}

static void backlog_release(struct backlog *backlog)
{
    for (size_t wrapped = 0; wrapped < ARRAY_SIZE(backlog->items); wrapped++) {
        for (size_t i = 0; i < backlog->counts[wrapped]; i++)
            mapping_release(backlog->items[wrapped][i].mapping);
    }
}

int mapping_status_reconcile(const char *key, void *context, struct error *err)
{
    struct controller *controller = context;
    struct round round = { .rounds = controller->mapping_rounds };

    jobs_set_settled(controller, JOB_MAPPINGS, false);
    for (size_t kind = 0; kind < MAPPING_KINDS; kind++) {
        kind_has_status(controller, kind);
        round.mappings[kind] = mapping_watch_list(controller->mappings, (enum mapping_kind)kind);
    }
    find_outdated(controller, &round);
    jobs_set_settled(controller, JOB_MAPPINGS, !round.depends_on_loads);
    publish_gauges(&round);

    const struct count_turn turn = count_pace_take(
        &round.rounds->pace, round.backlogs[PART_COUNT].total, clock_monotonic_ms());
    write_backlog(controller, &round, PART_CONDITION, WRITES_PER_ROUND, err);
    write_backlog(controller, &round, PART_COUNT, turn.writes, err);
    if (turn.wait_ms > 0)
        jobs_run_again(controller, JOB_MAPPINGS, key, turn.wait_ms);

    /* A write that is always refused, as by a policy, must not hurry or slow those that work. */
    bool has_failed = err->text[0] && !round.has_written;
    for (size_t part = 0; part < PARTS; part++)
        backlog_release(&round.backlogs[part]);
    for (size_t kind = 0; kind < MAPPING_KINDS; kind++) {
        kube_items_release(&round.mappings[kind]);
        if (has_failed || !round.rounds->has_status[kind])
            jobs_run_again(controller, JOB_MAPPINGS, key, RETRY_MS);
    }
    return has_failed ? -1 : 0;
}
