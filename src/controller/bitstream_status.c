#include "bitstream_status.h"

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
    uint64_t report_key;
    size_t wanted;
    size_t ready;
    size_t failed;
    json_t *failures; /* the first few */
};

static struct tally begin_tally(const struct declarations *declared, size_t index)
{
    const struct declaration *own = &declared->items[index];
    const struct declaration *end = declared->items + declared->count;
    struct tally tally = {
        .declaration = own,
        .winner = declarations_winner(declared, index),
        .report_key = bitstream_report_key(own->name, own->sha256),
        .failures = json_array(),
    };

    for (const struct declaration *other = tally.winner;
         !tally.rival && other < end && declaration_same_function(other, own); other++) {
        if (!text_equal(other->sha256, own->sha256))
            tally.rival = other;
    }
    return tally;
}

static void add_failure(struct tally *tally, const char *node,
                        const struct bitstream_failure *failure)
{
    if (++tally->failed <= MAX_LISTED_FAILURES)
        json_array_append_new(tally->failures,
                              json_pack("{s:s, s:s, s:s}", "node", node, "reason", failure->reason,
                                        "message", failure->message));
}

/* A node's devices share one store, so the first that reports speaks for all. */
static void add_node(struct tally *tally, const struct fleet_node *node)
{
    const struct bitstream_report *report = NULL;
    bool has_card = false;

    for (size_t i = 0; i < node->count && !report; i++) {
        const struct device *device = node->devices[i];
        enum device_state state = device_state(device, node->down);

        if (state == DEVICE_NODE_DOWN ||
            !text_equal(device->interface_id, tally->declaration->interface_id))
            continue;
        report = bitstream_reports_find(device->bitstreams, tally->report_key);
        /* The object of a card that has gone for good is unhealthy, and reports nothing. */
        has_card |= state < DEVICE_UNHEALTHY || device->bitstreams;
    }
    tally->wanted += has_card;
    if (report && report->ready)
        tally->ready++;
    else if (report && report->failure)
        add_failure(tally, node->name, report->failure);
}

static bool is_overruled(const struct tally *tally)
{
    return !text_equal(tally->declaration->sha256, tally->winner->sha256);
}

static struct condition judge_conflict(const struct tally *tally, struct buffer *message)
{
    if (!tally->rival)
        return (struct condition){ "Conflict", false, "NoConflict", "" };
    buffer_printf(message,
                  "Bitstream %s declares another file for this function; that of the oldest, %s, "
                  "is delivered",
                  tally->rival->name, tally->winner->name);
    return (struct condition){ "Conflict", true, "DigestsDiffer", buffer_text(message) };
}

static struct condition judge_readiness(const struct tally *tally, const struct condition *conflict,
                                        struct buffer *message)
{
    const json_t *failure = json_array_get(tally->failures, 0);

    if (is_overruled(tally))
        return (struct condition){ "Ready", false, "Conflict", conflict->message };
    if (tally->wanted == 0)
        return (struct condition){ "Ready", false, "NoMatchingCard",
                                   "no node that is up has a card with this interfaceId" };
    if (failure) {
        buffer_printf(message, "node %s: %s", JSON_TEXT_AT(failure, "node"),
                      JSON_TEXT_AT(failure, "message"));
        return (struct condition){ "Ready", false, JSON_TEXT_AT(failure, "reason"),
                                   buffer_text(message) };
    }
    if (tally->ready < tally->wanted)
        return (struct condition){ "Ready", false, BITSTREAM_STATE_DOWNLOADING, "" };
    return (struct condition){ "Ready", true, "Staged", "" };
}

static json_t *finish_tally(struct tally *tally, int64_t wall_us)
{
    const json_t *object = tally->declaration->object;
    const json_t *before = JSON_AT(object, "status", "conditions");
    json_auto_t *failures = tally->failures;
    AUTO_BUFFER struct buffer conflict_message = { 0 };
    AUTO_BUFFER struct buffer ready_message = { 0 };
    const struct condition conflict = judge_conflict(tally, &conflict_message);
    const struct condition ready = judge_readiness(tally, &conflict, &ready_message);

    return json_pack("{s:o, s:I, s:I, s:I, s:O*, s:I, s:[o, o]}", "ready",
                     json_sprintf("%zu/%zu", tally->ready, tally->wanted), "readyNodes",
                     (json_int_t)tally->ready, "wantedNodes", (json_int_t)tally->wanted,
                     "failedNodes", (json_int_t)tally->failed, "failures",
                     tally->failed > 0 ? failures : NULL, "observedGeneration",
                     json_integer_value(JSON_AT(object, "metadata", "generation")), "conditions",
                     condition_to_json(&ready, before, wall_us),
                     condition_to_json(&conflict, before, wall_us));
}

json_t *bitstream_status(const struct declarations *declared, size_t index,
                         const struct fleet_node *nodes, size_t node_count, int64_t wall_us)
{
    struct tally tally = begin_tally(declared, index);

    for (size_t i = 0; i < node_count; i++)
        add_node(&tally, &nodes[i]);
    return finish_tally(&tally, wall_us);
}
