/*
 * Sums up what the agents report of files: into the survey, and each Bitstream's status. Orders the
 * trials that those statuses, and pools, call for.
 */
#include "bitstream_status.h"
#include "jobs.h"
#include "slots.h"
#include "writes.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kube/events.h>
#include <kubefpga/objects/condition.h>

enum {
    /* Neither an agent's silence nor the end of a card's rest raises an event. */
    UNPROVEN_RECHECK_MS = 2000,
    STALE_RETRY_MS = 200,
};

static struct metric failing = {
    .name = "kubefpga_bitstream_failing",
    .help = "1 for each Bitstream whose declared build has failed to download or to load, and why.",
    .type = METRIC_GAUGE,
    .labels = { "bitstream", "reason" },
};

int survey_reconcile(const char *key, void *context, struct error *err)
{
    const struct controller *controller = context;

    (void)key, (void)err;
    if (jobs_await_cache(controller, JOB_SURVEY, controller->bitstreams))
        return 0;

    AUTO_DECLARATIONS struct declarations declared =
        declarations_find(controller->bitstreams, NULL, NULL);
    fleet_survey_again(controller->fleet, &declared);
    return 0;
}

static const json_t *ready_in(const json_t *status)
{
    return condition_find(JSON_AT(status, "conditions"), "Ready");
}

void bitstreams_collect_metrics(void *context)
{
    const struct controller *controller = context;
    AUTO_ITEMS struct kube_items cached = kube_informer_list(controller->bitstreams);

    metric_reset(&failing);
    for (size_t i = 0; i < cached.count && controller->leading; i++) {
        const char *reason = JSON_TEXT_AT(ready_in(JSON_AT(cached.items[i], "status")), "reason");

        if (bitstream_reason_is_failure(reason))
            series_set(METRIC_SERIES(&failing, cached.cached[i]->key, reason), 1);
    }
}

/* One pass, and how it has gone. */
struct pass {
    const struct controller *controller;
    const struct declarations *declared;
    struct trial_ground ground;
    struct error failure; /* the last */
    bool is_waiting;      /* for something that only time will tell */
    bool was_stale;
};

static void note_failure(struct pass *pass, const struct error *failure)
{
    if (write_was_stale(failure))
        pass->was_stale = true;
    else
        pass->failure = *failure;
}

static void announce(const struct pass *pass, const struct declaration *declaration,
                     const json_t *status)
{
    const json_t *before = JSON_AT(declaration->object, "status");
    const char *reason = JSON_TEXT_AT(ready_in(status), "reason");
    const char *message = JSON_TEXT_AT(ready_in(status), "message");
    const char *device = JSON_TEXT_AT(status, "rollout", "device");
    const struct kube_subject subject = { DEVICE_API_VERSION, "Bitstream", NULL, declaration->name,
                                          JSON_TEXT_AT(declaration->object, "metadata", "uid") };
    struct kube_events *events = pass->controller->events;

    if (device[0] && !text_equal(device, JSON_TEXT_AT(before, "rollout", "device")))
        kube_events_record(events, &subject, KUBE_EVENT_NORMAL, "Trying",
                           "Device %s tries build " SHORT_DIGEST, device, declaration->sha256);
    if (text_equal(reason, JSON_TEXT_AT(ready_in(before), "reason")) &&
        text_equal(declaration->sha256, JSON_TEXT_AT(before, "rollout", "sha256")))
        return;
    if (bitstream_reason_is_failure(reason))
        kube_events_record(events, &subject, KUBE_EVENT_WARNING, "RolloutFailed",
                           "Build " SHORT_DIGEST " is %s: %s", declaration->sha256, reason,
                           message);
    else if (text_equal(JSON_TEXT_AT(ready_in(status), "status"), "True"))
        kube_events_record(events, &subject, KUBE_EVENT_NORMAL, "RolledOut",
                           "New pods get build " SHORT_DIGEST, declaration->sha256);
}

static void write_statuses(struct pass *pass, const struct fleet_view *fleet,
                           const struct map *named)
{
    AUTO_NODE_SAMPLES struct node_samples samples = node_samples_of(fleet->nodes, fleet->count);
    const struct bitstream_pass facts = { pass->declared, named, &samples, &pass->ground };

    for (size_t i = 0; i < pass->declared->count; i++) {
        const struct declaration *declaration = &pass->declared->items[i];
        json_auto_t *wanted = bitstream_status(&facts, i);
        struct error failure = { 0 };

        pass->is_waiting |=
            JSON_AT(wanted, "trials") && !TEXT_IS_ONE_OF(JSON_TEXT_AT(wanted, "rollout", "state"),
                                                         rollout_state_name(ROLLOUT_PROVEN),
                                                         rollout_state_name(ROLLOUT_REJECTED));
        if (ensure_status(pass->controller, &kube_bitstreams, "Bitstream", declaration->object,
                          wanted, &failure) < 0)
            note_failure(pass, &failure);
        else
            announce(pass, declaration, wanted);
    }
}

/* No order has an empty `id`. */
struct order {
    const char *id;
    const char *afu_id;
    const char *bitstream; /* NULL for a pool's file that none declares, as is `sha256` */
    const char *sha256;
};

static struct order find_order(struct pass *pass, size_t index, const char *now)
{
    const struct device *device = pass->ground.slots[index].device;

    for (size_t i = 0; pass->ground.is_taken[index] && i < pass->declared->count; i++) {
        const struct declaration *each = &pass->declared->items[i];
        const json_t *trial = trial_under_way(each);

        if (text_equal(JSON_TEXT_AT(trial, "device"), device->name))
            return (struct order){ JSON_TEXT_AT(trial, "beganAt"), each->afu_id, each->name,
                                   each->sha256 };
    }
    if (trial_for_pool(&pass->ground, index))
        return (struct order){ device->rare->trial.id[0] ? device->rare->trial.id : now,
                               .afu_id = device->pool.afu_id };
    return (struct order){ .id = "" };
}

static json_t *describe_order(const struct pass *pass, const struct device *device,
                              const struct order *order)
{
    AUTO_FREE char *rejected =
        fleet_builds(pass->controller->fleet, device->interface_id, order->afu_id, BUILD_REJECTED);

    return json_pack("{s:s, s:s, s:s?, s:s?, s:o?}", "id", order->id, "afuId", order->afu_id,
                     "bitstream", order->bitstream, "sha256", order->sha256, "rejectedDigests",
                     device_list_to_json(rejected));
}

/* From the statuses as they are cached, so an order never runs ahead of its record. */
static void write_orders(struct pass *pass)
{
    const struct timestamp now = clock_format_micros(pass->ground.wall_us);

    for (size_t i = 0; i < pass->ground.count; i++) {
        const struct device *device = pass->ground.slots[i].device;
        const struct order order = find_order(pass, i, now.text);
        struct error failure = { 0 };

        pass->is_waiting |= order.id[0] || device->rare->wants_trial.afu_id[0];
        if (text_equal(order.id, device->rare->trial.id))
            continue;

        json_t *spec =
            json_pack("{s:o?}", "trial", order.id[0] ? describe_order(pass, device, &order) : NULL);
        if (write_device_spec(pass->controller, device, spec, &failure) < 0)
            note_failure(pass, &failure);
        else if (order.id[0])
            log_info("ordered trial", LOG_TEXT("device", device->name),
                     LOG_TEXT("afu", order.afu_id), LOG_TEXT("sha256", order.sha256 ?: ""));
    }
}

static bool may_need_card(const struct declarations *declared)
{
    for (size_t i = 0; i < declared->count; i++) {
        if (rollout_of(&declared->items[i], NULL).state != ROLLOUT_PROVEN)
            return true;
    }
    return false;
}

static bool has_part_in_trial(const struct device *device)
{
    const struct device_rarities *rare = device->rare;

    return rare->trial.id[0] || rare->trial_report.id[0] || rare->wants_trial.afu_id[0];
}

/* The set of those that any FpgaFunction lists, or any FpgaPool names. */
static struct map named_bitstreams(const struct controller *controller)
{
    static char present;
    AUTO_ITEMS struct kube_items cached =
        mapping_watch_list(controller->mappings, MAPPING_FPGA_FUNCTION);
    AUTO_ITEMS struct kube_items pools = kube_informer_list(controller->pools);
    struct map named = { 0 };

    for (size_t i = 0; i < pools.count; i++)
        map_put(&named, JSON_TEXT_AT(pools.items[i], "spec", "bitstream"), &present);
    for (size_t i = 0; i < cached.count; i++) {
        const struct mapping *mapping = ((const struct watched_mapping *)cached.items[i])->mapping;

        for (char **name = mapping->bitstreams; name && *name; name++)
            map_put(&named, *name, &present);
    }
    return named;
}

int bitstreams_reconcile(const char *key, void *context, struct error *err)
{
    struct controller *controller = context;

    jobs_set_settled(controller, JOB_BITSTREAMS, false);
    /* Pools need their trials also where the CRD is not installed. */
    if (jobs_await_cache_if_served(controller, JOB_BITSTREAMS, controller->bitstreams) ||
        jobs_await_cache_if_served(controller, JOB_BITSTREAMS, controller->pools))
        return 0;

    AUTO_DECLARATIONS struct declarations declared =
        declarations_find(controller->bitstreams, NULL, NULL);
    AUTO_FLEET_VIEW struct fleet_view fleet = fleet_view(controller->fleet, NULL);
    bool needs_card = may_need_card(&declared);
    AUTO_SLOTS struct slots slots = slots_of(&fleet, needs_card ? NULL : has_part_in_trial);
    struct map named = named_bitstreams(controller);
    struct pass pass = { controller, &declared,
                         .ground = trial_ground_of(slots.items, slots.count, clock_wall_us()) };

    if (needs_card) {
        AUTO_SURVEY struct survey survey = fleet_survey(controller->fleet);

        slots_weigh(&slots, controller, &survey);
    }
    for (size_t i = 0; i < declared.count; i++)
        trial_ground_note(&pass.ground, &declared.items[i]);
    write_orders(&pass);
    write_statuses(&pass, &fleet, &named);
    map_clear(&named, NULL);
    trial_ground_release(&pass.ground);

    jobs_set_settled(controller, JOB_BITSTREAMS, !needs_card && !pass.is_waiting);
    /* What has made a write stale may be no change that queues this job. */
    if (pass.was_stale)
        jobs_run_again(controller, JOB_BITSTREAMS, key, STALE_RETRY_MS);
    if (pass.is_waiting)
        jobs_run_again(controller, JOB_BITSTREAMS, key, UNPROVEN_RECHECK_MS);
    *err = pass.failure;
    return err->text[0] ? -1 : 0;
}
