#include "bitstream_status.h"

#include "good_builds.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/bitstream_report.h>
#include <kubefpga/objects/condition.h>
#include <kubefpga/objects/serving.h>

enum {
    MAX_LISTED_FAILURES = 5
};

struct tally {
    const struct declaration *declaration;
    const struct declaration *winner; /* of its function */
    const struct declaration *rival;  /* one of its function with another digest, or NULL */
    bool is_named;
    struct rollout before;
    uint64_t report_keys[ROLLOUT_MAX_BUILDS];
    bool is_anywhere[ROLLOUT_MAX_BUILDS];
    bool has_inherited; /* some node serves a file that was there before the Bitstream */
    size_t wanted;
    size_t ready;
    size_t failed;
    json_t *failures; /* the first few */
};

static struct tally begin_tally(const struct bitstream_pass *pass, size_t index)
{
    const struct declarations *declared = pass->declared;
    const struct declaration *own = &declared->items[index];
    const struct declaration *end = declared->items + declared->count;
    struct tally tally = {
        .declaration = own,
        .winner = declarations_winner(declared, index),
        .is_named = map_get(pass->named, own->name),
        .before = rollout_of(own, NULL),
        .failures = json_array(),
    };

    for (size_t i = 0; i < tally.before.count; i++)
        tally.report_keys[i] = bitstream_report_key(own->name, tally.before.builds[i].sha256);
    for (const struct declaration *other = tally.winner;
         !tally.rival && other < end && declaration_same_function(other, own); other++) {
        if (!text_equal(other->sha256, own->sha256))
            tally.rival = other;
    }
    return tally;
}

static void add_failure(struct tally *tally, const struct node_sample *sample,
                        const struct bitstream_failure *failure)
{
    const char *node = sample->node->name;

    tally->failed += sample->weight;
    if (json_array_size(tally->failures) < MAX_LISTED_FAILURES)
        json_array_append_new(tally->failures,
                              json_pack("{s:s, s:s, s:s}", "node", node, "reason", failure->reason,
                                        "message", failure->message));
}

static void note_builds(struct tally *tally, const struct device *device)
{
    for (size_t i = 0; i < tally->before.count; i++) {
        const struct bitstream_report *report =
            bitstream_reports_find(device->bitstreams, tally->report_keys[i]);

        tally->is_anywhere[i] |= report && report->ready;
    }
}

/* A node's devices share one store, so the first that reports speaks for all. */
static void add_node(struct tally *tally, const struct node_sample *sample)
{
    const struct fleet_node *node = sample->node;
    const struct bitstream_report *report = NULL;
    bool has_card = false;

    for (size_t i = 0; i < node->count && !report; i++) {
        const struct device *device = node->devices[i];
        enum device_state state = device_state(device, node->down);

        if (state == DEVICE_NODE_DOWN ||
            !text_equal(device->interface_id, tally->declaration->interface_id))
            continue;
        report = bitstream_reports_find(device->bitstreams, tally->report_keys[0]);
        note_builds(tally, device);
        tally->has_inherited |=
            device_list_has(device->stored_functions, tally->declaration->afu_id);
        /* The object of a card that has gone for good is unhealthy, and reports nothing. */
        has_card |= state < DEVICE_UNHEALTHY || device->bitstreams;
    }
    tally->wanted += has_card ? sample->weight : 0;
    if (report && report->ready)
        tally->ready += sample->weight;
    else if (report && report->failure)
        add_failure(tally, sample, report->failure);
}

/* All that add_node() reads. Devices share what they have in common, so addresses will do. */
static void describe_files(const struct fleet_node *node, struct buffer *text)
{
    for (size_t i = 0; i < node->count && !node->down; i++) {
        const struct device *device = node->devices[i];

        buffer_printf(text, "%p %p %p %d,", (const void *)device->interface_id,
                      (const void *)device->bitstreams, (const void *)device->stored_functions,
                      device->reported_state < DEVICE_UNHEALTHY);
    }
}

struct node_samples node_samples_of(const struct fleet_node *nodes, size_t count)
{
    struct node_samples samples = { xcalloc(count, sizeof *samples.items), 0 };
    struct map sorts = { 0 };

    for (const struct fleet_node *node = nodes; node < nodes + count; node++) {
        AUTO_BUFFER struct buffer files = { 0 };

        describe_files(node, &files);
        struct sort {
            size_t kept;
            struct node_sample *last;
        } *sort = map_get(&sorts, buffer_text(&files)) ?: xcalloc(1, sizeof *sort);

        map_put(&sorts, buffer_text(&files), sort);
        if (sort->kept < MAX_LISTED_FAILURES) {
            sort->kept++;
            sort->last = &samples.items[samples.count++];
            sort->last->node = node;
        }
        sort->last->weight++;
    }
    map_clear(&sorts, free);
    return samples;
}

void node_samples_release(struct node_samples *samples)
{
    free(samples->items);
}

static bool is_default(const struct tally *tally)
{
    return text_equal(tally->declaration->sha256, tally->winner->sha256);
}

static bool is_overruled(const struct tally *tally)
{
    return !is_default(tally) && !tally->is_named;
}

/* An earlier release kept no record, and its agents no digest, but a card holds what it delivered.
 */
static bool was_in_service(const struct trial_ground *ground, const struct declaration *declaration)
{
    const json_t *object = declaration->object;
    bool is_held = false;

    if (JSON_AT(object, "status", "rollout") || !condition_if(object, "Ready", "True") ||
        !json_equal(JSON_AT(object, "status", "observedGeneration"),
                    JSON_AT(object, "metadata", "generation")))
        return false;
    for (size_t i = 0; i < ground->count; i++) {
        const struct device *device = ground->slots[i].device;

        if (!text_equal(device->interface_id, declaration->interface_id))
            continue;
        if (text_equal(device->rare->failed_bitstream.store_id, declaration->afu_id))
            return false;
        is_held |= text_equal(device->bitstream.store_id, declaration->afu_id) &&
                   !device->bitstream.sha256[0];
    }
    return is_held;
}

static bool has_own_trials(const struct declaration *declaration)
{
    const json_t *trials = JSON_AT(declaration->object, "status", "trials");
    const json_t *last = json_array_get(trials, json_array_size(trials) - 1);

    return text_equal(JSON_TEXT_AT(last, "sha256"), declaration->sha256);
}

/* Of the Bitstreams that declare one file, the one that speaks for it: its trials are all's. */
static const struct declaration *find_leader(const struct bitstream_pass *pass,
                                             const struct tally *tally)
{
    const struct declaration *own = tally->declaration;
    const struct declaration *end = pass->declared->items + pass->declared->count;
    const struct declaration *leader = NULL;

    for (const struct declaration *other = tally->winner;
         other < end && declaration_same_function(other, own); other++) {
        if (!text_equal(other->sha256, own->sha256) ||
            !(is_default(tally) || map_get(pass->named, other->name)))
            continue;
        if (rollout_of(other, NULL).state == ROLLOUT_PROVEN)
            return other;
        if (!leader || (has_own_trials(other) && !has_own_trials(leader)))
            leader = other;
    }
    return leader ?: own;
}

static struct trial_plan plan_rollout(const struct bitstream_pass *pass, const struct tally *tally)
{
    const struct declaration *own = tally->declaration;
    const struct declaration *leader = find_leader(pass, tally);
    const struct rollout led = rollout_of(leader, NULL);
    struct trial_plan plan = { ROLLOUT_PENDING, .device = "" };

    if (tally->before.state == ROLLOUT_PROVEN || led.state == ROLLOUT_PROVEN ||
        trial_has_proof(pass->ground, own) || was_in_service(pass->ground, own)) {
        plan.state = ROLLOUT_PROVEN;
    } else if (leader != own) {
        plan.state = led.state;
        plan.device = led.trial_device;
        if (led.state == ROLLOUT_REJECTED)
            error_set(&plan.failure, "see Bitstream %s", leader->name);
    } else if (!is_overruled(tally)) {
        return trial_plan(pass->ground, own, is_default(tally));
    }
    plan.trials = trial_record_without(own);
    return plan;
}

static struct condition judge_conflict(const struct tally *tally, struct buffer *message)
{
    if (!tally->rival)
        return (struct condition){ "Conflict", false, "NoConflict", "" };
    buffer_printf(message,
                  "Bitstream %s declares another file for this function; mappings and pools that "
                  "name only IDs get that of the oldest, %s",
                  tally->rival->name, tally->winner->name);
    return (struct condition){ "Conflict", true, "DigestsDiffer", buffer_text(message) };
}

/* Pods wait for a first build and then get it, so it needs no trial to be Ready, if none is due. */
static bool serves_untried(const struct tally *tally, const struct trial_plan *plan)
{
    const json_t *object = tally->declaration->object;

    return !rollout_has_earlier(&tally->before) && !(tally->has_inherited && is_default(tally)) &&
           !plan->failure.text[0] &&
           (plan->state == ROLLOUT_AWAITING_POD ||
            text_equal(JSON_TEXT_AT(object, "status", "inService"), tally->declaration->sha256));
}

/* Returns the reason of the Ready condition, and writes its message. */
static const char *explain(const struct tally *tally, const struct trial_plan *plan,
                           struct buffer *message)
{
    const json_t *failure = json_array_get(tally->failures, 0);

    if (plan->state == ROLLOUT_REJECTED) {
        buffer_printf(
            message,
            "no further card gets this build unless the FpgaDevice is deleted where it failed: %s",
            plan->failure.text);
        return "Rejected";
    }
    if (tally->wanted == 0) {
        buffer_append_text(message, "no node that is up has a card with this interfaceId");
        return "NoMatchingCard";
    }
    if (failure) {
        buffer_printf(message, "node %s: %s", JSON_TEXT_AT(failure, "node"),
                      JSON_TEXT_AT(failure, "message"));
        return JSON_TEXT_AT(failure, "reason");
    }
    if (tally->ready < tally->wanted)
        return BITSTREAM_STATE_DOWNLOADING;
    if (plan->state == ROLLOUT_PROVEN)
        return "Staged";
    if (serves_untried(tally, plan)) {
        buffer_append_text(message, "no card has loaded it yet; the first pod's will try it");
        return "Staged";
    }
    if (plan->state != ROLLOUT_AWAITING_POD) {
        buffer_printf(message, "%s tries it first", plan->device[0] ? plan->device : "one card");
        return "Trying";
    }
    if (plan->failure.text[0]) {
        buffer_printf(message,
                      "it has failed on a card that may be at fault, so another must try it: %s",
                      plan->failure.text);
        return "TrialFailed";
    }
    buffer_append_text(message, "no idle card is spare or holds the function, so the next pod's "
                                "card tries it");
    return "AwaitingTrial";
}

bool bitstream_reason_is_failure(const char *reason)
{
    return !TEXT_IS_ONE_OF(reason, "", "Staged", BITSTREAM_STATE_DOWNLOADING, "Trying",
                           "AwaitingTrial", "NoMatchingCard", "Conflict");
}

/* The newest build that pods get on some node, or "". */
static const char *find_in_service(const struct tally *tally, const struct trial_plan *plan,
                                   bool is_ready)
{
    if (is_ready)
        return tally->declaration->sha256;
    for (size_t i = plan->state != ROLLOUT_PROVEN; i < tally->before.count; i++) {
        if (tally->is_anywhere[i])
            return tally->before.builds[i].sha256;
    }
    return "";
}

static void set_rollout(json_t *status, const struct tally *tally, const struct trial_plan *plan,
                        const char *in_service)
{
    const struct declaration *own = tally->declaration;

    json_object_set_new(status, "rollout",
                        json_pack("{s:s, s:s, s:s*}", "sha256", own->sha256, "state",
                                  rollout_state_name(plan->state), "device",
                                  plan->device[0] ? plan->device : NULL));
    if (json_array_size(plan->trials) > 0)
        json_object_set(status, "trials", plan->trials);
    if (in_service[0]) {
        json_object_set_new(status, "inService", json_string(in_service));
        json_object_set_new(status, "serving", json_sprintf(SHORT_DIGEST, in_service));
    }
    if (tally->is_named)
        json_object_set_new(status, "named", json_true());
    good_builds_set(status, own, plan->state == ROLLOUT_PROVEN,
                    tally->wanted > 0 && tally->ready == tally->wanted);
}

static json_t *describe(const struct tally *tally, const struct trial_plan *plan, int64_t wall_us)
{
    const json_t *object = tally->declaration->object;
    const json_t *before = JSON_AT(object, "status", "conditions");
    AUTO_BUFFER struct buffer conflict_message = { 0 };
    AUTO_BUFFER struct buffer message = { 0 };
    const struct condition conflict = judge_conflict(tally, &conflict_message);
    struct condition ready = { "Ready", false, "Conflict", conflict.message };
    const char *in_service = "";

    if (!is_overruled(tally)) {
        ready.reason = explain(tally, plan, &message);
        ready.holds = text_equal(ready.reason, "Staged");
        in_service = find_in_service(tally, plan, ready.holds);
        if (in_service[0] && !text_equal(in_service, tally->declaration->sha256))
            buffer_printf(&message, "%sbuild " SHORT_DIGEST " stays in service",
                          message.length > 0 ? "; " : "", in_service);
        ready.message = buffer_text(&message);
    }

    json_t *status = json_pack("{s:o, s:I, s:I, s:I, s:O*, s:I, s:[o, o]}", "ready",
                               json_sprintf("%zu/%zu", tally->ready, tally->wanted), "readyNodes",
                               (json_int_t)tally->ready, "wantedNodes", (json_int_t)tally->wanted,
                               "failedNodes", (json_int_t)tally->failed, "failures",
                               tally->failed > 0 ? tally->failures : NULL, "observedGeneration",
                               json_integer_value(JSON_AT(object, "metadata", "generation")),
                               "conditions", condition_to_json(&ready, before, wall_us),
                               condition_to_json(&conflict, before, wall_us));

    set_rollout(status, tally, plan, in_service);
    return status;
}

json_t *bitstream_status(const struct bitstream_pass *pass, size_t index)
{
    struct tally tally = begin_tally(pass, index);

    for (size_t i = 0; i < pass->samples->count; i++)
        add_node(&tally, &pass->samples->items[i]);

    const struct trial_plan plan = plan_rollout(pass, &tally);
    json_t *status = describe(&tally, &plan, pass->ground->wall_us);

    json_decref(plan.trials);
    json_decref(tally.failures);
    return status;
}
