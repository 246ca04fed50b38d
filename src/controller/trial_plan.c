#include "trial_plan.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/bitstream_report.h>
#include <kubefpga/objects/build.h>

/* Beside the agents' own outcomes. */
#define STATE_RUNNING "Running"
#define STATE_LOST "Lost"

enum {
    MAX_RECORDED = 8, /* as in the CRD */
    ANSWER_SECONDS = 10,
    TRIAL_SECONDS = 120,              /* a move in mode af may take half of it */
    REST_SECONDS = 30,                /* before a device is asked again */
    REST_AFTER_DECLINING_SECONDS = 5, /* mostly, a pod came first */
    REST_AFTER_FAILURE_SECONDS = 600,
};

/* Such timestamps sort as they are written. */
static bool is_older(const char *timestamp, const struct trial_ground *ground, int seconds)
{
    return strcmp(timestamp, clock_format_micros(ground->wall_us - seconds * 1000000LL).text) < 0;
}

static const json_t *record_of(const struct declaration *declaration)
{
    return JSON_AT(declaration->object, "status", "trials");
}

static bool is_of(const json_t *trial, const struct declaration *declaration)
{
    return text_equal(JSON_TEXT_AT(trial, "sha256"), declaration->sha256);
}

static bool is_running(const json_t *trial)
{
    return text_equal(JSON_TEXT_AT(trial, "state"), STATE_RUNNING);
}

static enum trial_state outcome_of(const json_t *trial)
{
    return trial_state_parse(JSON_TEXT_AT(trial, "state"));
}

static bool is_down(const struct pool_slot *slot)
{
    return !slot->node || slot->node->down;
}

static const struct pool_slot *find_slot(const struct trial_ground *ground, const json_t *trial)
{
    const char *name = JSON_TEXT_AT(trial, "device");

    for (size_t i = 0; i < ground->marked_count; i++) {
        if (text_equal(ground->marked[i]->device->name, name))
            return ground->marked[i];
    }
    for (size_t i = 0; i < ground->count; i++) {
        if (text_equal(ground->slots[i].device->name, name))
            return &ground->slots[i];
    }
    return NULL;
}

struct trial_ground trial_ground_of(const struct pool_slot *slots, size_t count, int64_t wall_us)
{
    static char present;
    struct trial_ground ground = { slots, count, xcalloc(count, sizeof(bool)), wall_us,
                                   .marked = xcalloc(count, sizeof(void *)) };

    for (const struct pool_slot *slot = slots; slot < slots + count; slot++) {
        const struct device *device = slot->device;
        const struct device_rarities *rare = device->rare;

        map_put(&ground.proven, device->bitstream.sha256, &present);
        if (rare->trial_report.state == TRIAL_PASSED)
            map_put(&ground.proven, rare->trial_report.sha256, &present);
        if (device->bitstreams)
            map_put(&ground.interfaces, device->interface_id, &present);
        if (rare->trial.id[0] || rare->trial_report.id[0] || device->failure_blames_file)
            ground.marked[ground.marked_count++] = slot;
    }
    return ground;
}

void trial_ground_release(struct trial_ground *ground)
{
    map_clear(&ground->interfaces, NULL);
    map_clear(&ground->proven, NULL);
    free(ground->marked);
    free(ground->is_taken);
}

const json_t *trial_under_way(const struct declaration *declaration)
{
    const json_t *record = record_of(declaration);
    const json_t *last = json_array_get(record, json_array_size(record) - 1);

    return is_running(last) && is_of(last, declaration) ? last : NULL;
}

void trial_ground_note(struct trial_ground *ground, const struct declaration *declaration)
{
    const json_t *trial = trial_under_way(declaration);
    const struct pool_slot *slot = trial ? find_slot(ground, trial) : NULL;

    if (slot)
        ground->is_taken[slot - ground->slots] = true;
}

bool trial_has_proof(const struct trial_ground *ground, const struct declaration *declaration)
{
    return map_get(&ground->proven, declaration->sha256);
}

/* The record. */

/* The name of the state that a trial has come to; NULL while it runs. */
static const char *judge(const struct trial_ground *ground, const struct pool_slot *slot,
                         const char *id, const char **message)
{
    *message = "its FpgaDevice has gone";
    if (!slot)
        return STATE_LOST;

    const struct device *device = slot->device;
    enum trial_state said = text_equal(device->rare->trial_report.id, id)
                                ? device->rare->trial_report.state
                                : TRIAL_NONE;

    *message = device->rare->trial_report.message;
    if (trial_has_ended(said))
        return trial_state_name(said);
    if (!is_down(slot) && !is_older(id, ground, said ? TRIAL_SECONDS : ANSWER_SECONDS))
        return NULL;
    *message = is_down(slot) ? "its node went down" : "its agent did not answer in time";
    /* The build may be what has stopped it, and must not go on to stop every node. */
    return said == TRIAL_LOADING ? trial_state_name(TRIAL_FAILED) : STATE_LOST;
}

static void follow(const struct trial_ground *ground, json_t *trial)
{
    const char *message;
    const char *state =
        judge(ground, find_slot(ground, trial), JSON_TEXT_AT(trial, "beganAt"), &message);

    if (!state)
        return;
    json_object_set_new(trial, "state", json_string(state));
    json_object_set_new(trial, "message", json_string(message));
    json_object_set_new(trial, "endedAt", json_string(clock_format_micros(ground->wall_us).text));
}

/* By deleting an FpgaDevice, an operator says that what happened there does not count. */
static bool is_pardoned(const struct trial_ground *ground, const json_t *trial)
{
    const struct pool_slot *slot = find_slot(ground, trial);

    return slot && !text_equal(slot->device->uid, JSON_TEXT_AT(trial, "deviceUid"));
}

static json_t *update_record(const struct trial_ground *ground,
                             const struct declaration *declaration)
{
    json_t *record = json_array();

    for (size_t i = 0; i < json_array_size(record_of(declaration)); i++) {
        json_auto_t *trial = json_deep_copy(json_array_get(record_of(declaration), i));

        if (is_running(trial) && is_of(trial, declaration))
            follow(ground, trial);
        if ((is_of(trial, declaration) || outcome_of(trial) >= TRIAL_FAILED) &&
            !is_pardoned(ground, trial))
            json_array_append(record, trial);
    }
    return record;
}

json_t *trial_record_without(const struct declaration *declaration)
{
    json_t *record = json_array();

    for (size_t i = 0; i < json_array_size(record_of(declaration)); i++) {
        const json_t *trial = json_array_get(record_of(declaration), i);

        if (!is_of(trial, declaration) && outcome_of(trial) >= TRIAL_FAILED)
            json_array_append_new(record, json_deep_copy(trial));
    }
    return record;
}

/* Drops the oldest entry that does not count against the build. */
static void make_room(json_t *record, const struct declaration *declaration)
{
    size_t count = json_array_size(record);
    size_t index = 0;

    if (count < MAX_RECORDED)
        return;
    while (index < count && is_of(json_array_get(record, index), declaration) &&
           outcome_of(json_array_get(record, index)) >= TRIAL_FAILED)
        index++;
    json_array_remove(record, index < count ? index : 0);
}

static char *card_of(const struct device *device)
{
    return xasprintf("%s/%s", device->node, device->card_id);
}

static void begin(struct trial_ground *ground, const struct pool_slot *slot,
                  const struct declaration *declaration, json_t *record)
{
    AUTO_FREE char *card = card_of(slot->device);

    make_room(record, declaration);
    json_array_append_new(record, json_pack("{s:s, s:s, s:s, s:s, s:s, s:s}", "sha256",
                                            declaration->sha256, "device", slot->device->name,
                                            "deviceUid", slot->device->uid, "card", card, "beganAt",
                                            clock_format_micros(ground->wall_us).text, "state",
                                            STATE_RUNNING));
    ground->is_taken[slot - ground->slots] = true;
}

/* The verdict. */

/* One card's word is enough if it points to the file; else it takes two. */
static bool is_rejected(const struct trial_ground *ground, const struct declaration *declaration,
                        const json_t *record, struct error *failure)
{
    struct build_tally tally = { 0 };
    const char *last_card = "";

    for (size_t i = 0; i < json_array_size(record); i++) {
        const json_t *trial = json_array_get(record, i);

        if (!is_of(trial, declaration) || outcome_of(trial) < TRIAL_FAILED)
            continue;
        tally.failures += !text_equal(JSON_TEXT_AT(trial, "card"), last_card);
        tally.blames += outcome_of(trial) == TRIAL_REFUSED;
        last_card = JSON_TEXT_AT(trial, "card");
        error_set(failure, "%s: %s", JSON_TEXT_AT(trial, "device"), JSON_TEXT_AT(trial, "message"));
    }
    /* A device remembers its last bad file also where the Bitstream is another, or new. */
    for (size_t i = 0; i < ground->marked_count && tally.blames == 0; i++) {
        const struct device *device = ground->marked[i]->device;

        if (device->failure_blames_file &&
            text_equal(device->rare->failed_bitstream.sha256, declaration->sha256)) {
            tally.blames++;
            error_set(failure, "%s: it is that port's failedBitstream", device->name);
        }
    }
    return build_judge(tally) == BUILD_REJECTED;
}

/* The choice of a card. */

/* Best first. A failure costs a spare card nothing, and success costs a holder nothing. */
enum fitness {
    FIT_ASKS, /* a pod or a pool waits there */
    FIT_BLANK,
    FIT_SPARE,
    FIT_HOLDS_FUNCTION,
    FIT_HAS_FAILED, /* so its failing again would tell nothing */
    FIT_SOON,       /* once it has the file, or has ended another trial */
    FIT_BESIDE_POD, /* after a failure, the card's reset would wait for that pod to end */
    UNFIT,
};

static enum fitness idle_fitness(const struct pool_slot *slot,
                                 const struct declaration *declaration, bool is_default)
{
    const struct device *device = slot->device;
    const char *function = device_function(device);

    if (device->held || !node_mode_traits(device->node_mode).joins_pools ||
        !device_state_loads(device->reported_state))
        return UNFIT;
    if (device->pool.bitstream[0])
        return text_equal(device->pool.bitstream, declaration->name) ? FIT_HOLDS_FUNCTION : UNFIT;
    if (device->pool.name[0])
        return is_default && text_equal(device->pool.afu_id, declaration->afu_id)
                   ? FIT_HOLDS_FUNCTION
                   : UNFIT;
    if (text_equal(function, declaration->afu_id) ||
        text_equal(device->bitstream.name, declaration->name))
        return FIT_HOLDS_FUNCTION;
    if (device_function_is_blank(function))
        return FIT_BLANK;
    return slot->loss == LOSS_NONE ? FIT_SPARE : UNFIT;
}

/* Whoever waits for a trial must get one in the end, or another must. */
static enum fitness weigh_history(const struct trial_ground *ground, const struct device *device,
                                  const struct declaration *declaration, const json_t *record,
                                  enum fitness fitness)
{
    AUTO_FREE char *card = card_of(device);
    bool asks = fitness == FIT_ASKS;

    for (size_t i = 0; i < json_array_size(record); i++) {
        const json_t *trial = json_array_get(record, i);
        const char *ended_at = JSON_TEXT_AT(trial, "endedAt");

        if (!is_of(trial, declaration) || !text_equal(JSON_TEXT_AT(trial, "card"), card))
            continue;
        if (outcome_of(trial) >= TRIAL_FAILED) {
            if (!is_older(ended_at, ground, asks ? REST_SECONDS : REST_AFTER_FAILURE_SECONDS))
                return UNFIT;
            fitness = FIT_HAS_FAILED;
        } else if (text_equal(JSON_TEXT_AT(trial, "device"), device->name)) {
            bool has_declined = outcome_of(trial) == TRIAL_DECLINED;
            int rest = has_declined ? REST_AFTER_DECLINING_SECONDS : REST_SECONDS;

            if (!(asks && has_declined) && !is_older(ended_at, ground, rest))
                return UNFIT;
        }
    }
    return fitness;
}

static bool shows_trial(const struct trial_ground *ground, const struct pool_slot *slot,
                        const char *afu_id)
{
    const struct device *device = slot->device;
    bool is_ordered =
        device->rare->trial.id[0] && (!afu_id || text_equal(device->rare->trial.afu_id, afu_id));
    bool is_reported = device->rare->trial_report.id[0] &&
                       (!afu_id || text_equal(device->rare->trial_report.afu_id, afu_id));

    /* An agent that is gone takes nothing back. */
    return !is_down(slot) && (is_ordered || (is_reported && !is_older(device->rare->trial_report.id,
                                                                      ground, TRIAL_SECONDS)));
}

static bool is_being_tried(const struct trial_ground *ground, const char *interface_id,
                           const char *afu_id)
{
    for (size_t i = 0; i < ground->marked_count; i++) {
        const struct pool_slot *slot = ground->marked[i];

        if (text_equal(slot->device->interface_id, interface_id) &&
            shows_trial(ground, slot, afu_id))
            return true;
    }
    return false;
}

/* A node's slots lie together. */
static bool is_beside_pod(const struct trial_ground *ground, size_t index)
{
    const struct device *device = ground->slots[index].device;

    while (index > 0 && text_equal(ground->slots[index - 1].device->node, device->node))
        index--;
    for (; index < ground->count; index++) {
        const struct device *other = ground->slots[index].device;

        if (!text_equal(other->node, device->node))
            break;
        if (other->held && text_equal(other->card_id, device->card_id))
            return true;
    }
    return false;
}

struct search {
    const struct pool_slot *best;
    enum fitness fitness;
    bool is_staged; /* anywhere */
};

static struct search search_for_card(const struct trial_ground *ground,
                                     const struct declaration *declaration, const json_t *record,
                                     bool is_default)
{
    uint64_t key = bitstream_report_key(declaration->name, declaration->sha256);
    struct search search = { .fitness = UNFIT };

    if (!map_get(&ground->interfaces, declaration->interface_id))
        return search;
    for (size_t i = 0; i < ground->count; i++) {
        const struct pool_slot *slot = &ground->slots[i];
        const struct device *device = slot->device;
        const struct bitstream_report *report =
            bitstream_reports_find(slot->reporter->bitstreams, key);

        if (is_down(slot) || !report || report->failure)
            continue;

        enum fitness fitness = text_equal(device->rare->wants_trial.sha256, declaration->sha256)
                                   ? FIT_ASKS
                                   : idle_fitness(slot, declaration, is_default);
        if (fitness < search.fitness)
            fitness = weigh_history(ground, device, declaration, record, fitness);
        if (fitness != UNFIT &&
            (!report->ready || ground->is_taken[i] || shows_trial(ground, slot, NULL)))
            fitness = FIT_SOON;
        if (fitness > FIT_ASKS && fitness < FIT_SOON && is_beside_pod(ground, i))
            fitness = FIT_BESIDE_POD;
        if (fitness < search.fitness) {
            search.best = slot;
            search.fitness = fitness;
        }
        search.is_staged |= report->ready;
    }
    return search;
}

struct trial_plan trial_plan(struct trial_ground *ground, const struct declaration *declaration,
                             bool is_default)
{
    struct trial_plan plan = { ROLLOUT_PENDING, update_record(ground, declaration), .device = "" };
    const json_t *last = json_array_get(plan.trials, json_array_size(plan.trials) - 1);

    if (is_rejected(ground, declaration, plan.trials, &plan.failure)) {
        plan.state = ROLLOUT_REJECTED;
        return plan;
    }
    if (is_running(last)) {
        plan.state = ROLLOUT_TRYING;
        plan.device = JSON_TEXT_AT(last, "device");
        return plan;
    }
    /* The order of one that has just ended may not have shown in the cache yet. */
    if (trial_under_way(declaration) ||
        is_being_tried(ground, declaration->interface_id, declaration->afu_id))
        return plan;

    const struct search search = search_for_card(ground, declaration, plan.trials, is_default);
    if (search.fitness != FIT_SOON && search.fitness != UNFIT) {
        begin(ground, search.best, declaration, plan.trials);
        plan.state = ROLLOUT_TRYING;
        plan.device = search.best->device->name;
    } else if (search.fitness == UNFIT && search.is_staged) {
        plan.state = ROLLOUT_AWAITING_POD;
    }
    return plan;
}

static bool asks_for_pool(const struct device *device)
{
    return device->rare->wants_trial.afu_id[0] && !device->rare->wants_trial.sha256[0] &&
           !device->held && text_equal(device->rare->wants_trial.afu_id, device->pool.afu_id);
}

bool trial_for_pool(struct trial_ground *ground, size_t index)
{
    const struct pool_slot *slot = &ground->slots[index];
    const struct device *device = slot->device;
    const char *message;

    if (device->rare->trial.id[0])
        return !device->rare->trial.sha256[0] &&
               text_equal(device->rare->trial.afu_id, device->pool.afu_id) &&
               !judge(ground, slot, device->rare->trial.id, &message);
    if (!asks_for_pool(device) || is_down(slot) || ground->is_taken[index] ||
        shows_trial(ground, slot, NULL) ||
        is_being_tried(ground, device->interface_id, device->pool.afu_id))
        return false;
    for (size_t i = 0; i < index; i++) {
        const struct device *other = ground->slots[i].device;

        if (ground->is_taken[i] && asks_for_pool(other) &&
            text_equal(other->interface_id, device->interface_id) &&
            text_equal(other->pool.afu_id, device->pool.afu_id))
            return false;
    }
    ground->is_taken[index] = true;
    return true;
}
