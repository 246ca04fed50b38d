/*
 * Keeps the status of every mapping current. One card's health can change the count of thousands.
 * So a round writes only so many statuses, and those that change more than a count go first.
 */
#include "availability.h"
#include "jobs.h"
#include "writes.h"

#include <kubefpga/base/text.h>

enum {
    WRITES_PER_ROUND = 25,
    RETRY_MS = 10000, /* at most, after a failure or finding a CRD that has no status */
};

/* In the order in which they are written. */
enum turn {
    TURN_CONDITION,
    TURN_CONDITION_WRAPPED,
    TURN_COUNT,
    TURN_COUNT_WRAPPED,
    TURNS,
};

struct outdated {
    const struct kube_cached *cached;
    struct mapping *mapping; /* which may have the message */
    struct availability wanted;
};

struct round {
    struct kube_items mappings[MAPPING_KINDS];
    struct outdated outdated[TURNS][WRITES_PER_ROUND];
    size_t counts[TURNS];
};

/* Intel's CRDs have no status, and may be replaced by ours at any time. */
static bool kind_has_status(struct controller *controller, size_t kind)
{
    const struct kube_resource *resource = &mapping_resources[kind];
    struct mapping_rounds *rounds = &controller->mapping_rounds;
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

static void note_if_outdated(struct round *round, const struct kube_cached *cached,
                             struct supply *supply, const char *cursor)
{
    const struct watched_mapping *watched = cached->item;
    const struct mapping_status *status = watched->status;
    struct mapping *mapping = (struct mapping *)catalog_view_find(
        supply->namespace, watched->mapping->kind, watched->mapping->name);

    /* The catalog follows the cache, and then there is another round. */
    if (!mapping)
        return;

    struct availability wanted = availability_of(mapping, supply);
    bool condition_is_current = status->observed_generation == status->generation &&
                                text_equal(status->reason, wanted.condition.reason) &&
                                text_equal(status->message, wanted.condition.message);

    if (condition_is_current && status->devices == (json_int_t)wanted.devices)
        return;

    bool wrapped = cursor && strcmp(cached->key, cursor) <= 0;
    size_t turn = (condition_is_current ? TURN_COUNT : TURN_CONDITION) + wrapped;
    if (round->counts[turn] < WRITES_PER_ROUND)
        round->outdated[turn][round->counts[turn]++] =
            (struct outdated){ cached, mapping_retain(mapping), wanted };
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

            if (!view || !text_equal(view->namespace, watched->status->namespace)) {
                catalog_view_release(view);
                view = catalog_view(controller->catalog, watched->status->namespace);
                supply_offer_to(&supply, view);
            }
            note_if_outdated(round, cached, &supply, controller->mapping_rounds.cursor);
        }
    }
}

static json_t *describe_status(const struct mapping_status *before,
                               const struct availability *wanted)
{
    json_t *condition = condition_to_json(&wanted->condition, NULL, clock_wall_us());

    if (before->since.text[0] && before->available == wanted->condition.holds)
        json_object_set_new(condition, "lastTransitionTime", json_string(before->since.text));
    json_object_set_new(condition, "observedGeneration", json_integer(before->generation));
    return json_pack("{s:I, s:I, s:[o]}", "devices", (json_int_t)wanted->devices,
                     "observedGeneration", before->generation, "conditions", condition);
}

static int write_outdated(struct controller *controller, const struct outdated *outdated,
                          struct error *err)
{
    struct mapping_rounds *rounds = &controller->mapping_rounds;
    const struct watched_mapping *watched = outdated->cached->item;
    enum mapping_kind kind = watched->mapping->kind;
    const struct status_owner owner = { &mapping_resources[kind], mapping_kind_name(kind),
                                        watched->status->namespace, watched->mapping->name,
                                        outdated->cached->version };

    if (!kind_has_status(controller, kind))
        return error_set_code(err, KUBE_NOT_FOUND, "the CRD has no status");
    free(rounds->cursor);
    rounds->cursor = xstrdup(outdated->cached->key);

    json_auto_t *status = describe_status(watched->status, &outdated->wanted);
    if (write_status(controller, owner, status, err) == 0)
        return 0;
    /* The mapping or its CRD's status has gone: ask which. */
    if (err->code == KUBE_NOT_FOUND)
        rounds->has_status[kind] = false;
    return -1;
}

/* The watch reports each write, which starts the round that takes what this one leaves. */
static int write_round(struct controller *controller, const struct round *round, struct error *err)
{
    size_t tries = 0;
    bool has_written = false;

    for (size_t turn = 0; turn < TURNS; turn++) {
        for (size_t i = 0; i < round->counts[turn] && tries < WRITES_PER_ROUND; i++, tries++) {
            struct error failure = { 0 };

            if (write_outdated(controller, &round->outdated[turn][i], &failure) == 0)
                has_written = true;
            else if (!write_was_stale(&failure))
                *err = failure;
        }
    }
    /* A write that is always refused, as by a policy, must not hurry or slow those that work. */
    return err->text[0] && !has_written ? -1 : 0;
}

int mapping_status_reconcile(const char *key, void *context, struct error *err)
{
    struct controller *controller = context;
    struct round round = { 0 };

    for (size_t kind = 0; kind < MAPPING_KINDS; kind++) {
        if (kind_has_status(controller, kind))
            round.mappings[kind] =
                mapping_watch_list(controller->mappings, (enum mapping_kind)kind);
    }
    find_outdated(controller, &round);

    int result = write_round(controller, &round, err);
    for (size_t turn = 0; turn < TURNS; turn++) {
        for (size_t i = 0; i < round.counts[turn]; i++)
            mapping_release(round.outdated[turn][i].mapping);
    }
    for (size_t kind = 0; kind < MAPPING_KINDS; kind++) {
        kube_items_release(&round.mappings[kind]);
        if (result < 0 || !controller->mapping_rounds.has_status[kind])
            jobs_run_again(controller, JOB_MAPPINGS, key, RETRY_MS);
    }
    return result;
}
