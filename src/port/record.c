/* Version 1 of the state file. An upgraded agent reads it: add keys, but never rename one. */
#include "rules.h"

#include <kubefpga/base/text.h>
#include <kubefpga/port/stored.h>

enum field_type {
    FIELD_TEXT,
    FIELD_FLAG,
    FIELD_NUMBER,
};

#define FIELD(key, type, member)                                                                   \
    {                                                                                              \
        key, type, offsetof(struct port, member), sizeof(((struct port *)NULL)->member)            \
    }

static const struct field {
    const char *key;
    enum field_type type;
    size_t offset;
    size_t size;
} fields[] = {
    FIELD("resource", FIELD_TEXT, resource),
    FIELD("holderNamespace", FIELD_TEXT, owner.namespace),
    FIELD("holderPod", FIELD_TEXT, owner.pod),
    FIELD("holderUid", FIELD_TEXT, owner.uid),
    FIELD("resourceClaim", FIELD_TEXT, owner.resource_claim.name),
    FIELD("resourceClaimUid", FIELD_TEXT, owner.resource_claim.uid),
    FIELD("allocatedAtMs", FIELD_NUMBER, reserved_ms),
    FIELD("allocatedNodes", FIELD_TEXT, reserved_nodes),
    FIELD("claimNamespace", FIELD_TEXT, claim.owner.namespace),
    FIELD("claimPod", FIELD_TEXT, claim.owner.pod),
    FIELD("claimUid", FIELD_TEXT, claim.owner.uid),
    FIELD("claimContainer", FIELD_TEXT, claim.container),
    FIELD("claimDevices", FIELD_TEXT, claim.devices),
    FIELD("claimedAt", FIELD_TEXT, claim.claimed_at),
    FIELD("grantedName", FIELD_TEXT, grant.name),
    FIELD("grantedInterfaceId", FIELD_TEXT, grant.interface_id),
    FIELD("grantedAfuId", FIELD_TEXT, grant.afu_id),
    FIELD("grantedBitstream", FIELD_TEXT, grant.bitstream),
    FIELD("grantedRejectedDigests", FIELD_TEXT, grant.rejected_digests),
    FIELD("givenStoreId", FIELD_TEXT, given.store_id),
    FIELD("givenSha256", FIELD_TEXT, given.sha256),
    FIELD("exclusiveFor", FIELD_TEXT, started_uid),
    FIELD("storeId", FIELD_TEXT, contents.build.store_id),
    FIELD("payloadSha256", FIELD_TEXT, contents.build.payload_sha256),
    FIELD("sha256", FIELD_TEXT, contents.build.sha256),
    FIELD("bitstream", FIELD_TEXT, contents.build.name),
    FIELD("afuId", FIELD_TEXT, contents.afu_id),
    FIELD("fileIdentity", FIELD_TEXT, contents.file_identity),
    FIELD("lowLimitKhz", FIELD_NUMBER, contents.clock_limits.low_khz),
    FIELD("highLimitKhz", FIELD_NUMBER, contents.clock_limits.high_khz),
    FIELD("lowClockKhz", FIELD_NUMBER, contents.clocks.low_khz),
    FIELD("highClockKhz", FIELD_NUMBER, contents.clocks.high_khz),
    FIELD("tenant", FIELD_TEXT, contents.tenant),
    FIELD("handLoad", FIELD_TEXT, hand_load_stamp),
    FIELD("handLoadWasRead", FIELD_FLAG, hand_load_was_read),
    FIELD("lastNamespace", FIELD_TEXT, last_namespace),
    FIELD("memoryNamespace", FIELD_TEXT, memory.use.namespace),
    FIELD("memoryUsedAt", FIELD_TEXT, memory.use.began_at),
    FIELD("memoryReserved", FIELD_FLAG, memory.is_reserved),
    FIELD("fault", FIELD_TEXT, fault.message),
    FIELD("faultStoreId", FIELD_TEXT, fault.build.store_id),
    FIELD("faultPayloadSha256", FIELD_TEXT, fault.build.payload_sha256),
    FIELD("faultSha256", FIELD_TEXT, fault.build.sha256),
    FIELD("faultBitstream", FIELD_TEXT, fault.build.name),
    FIELD("faultBlamesFile", FIELD_FLAG, fault.blames_file),
    FIELD("portWentDown", FIELD_FLAG, fault.port_went_down),
    FIELD("cordoned", FIELD_FLAG, cordon_wanted),
    FIELD("watchedAfuId", FIELD_TEXT, watch.afu_id),
    FIELD("harmMessage", FIELD_TEXT, watch.message),
    FIELD("faultLastSha256", FIELD_TEXT, fault.last_digest),
    FIELD("faultTimes", FIELD_NUMBER, fault.times),
    FIELD("lastResetMs", FIELD_NUMBER, reset.began_ms[0]),
    FIELD("secondLastResetMs", FIELD_NUMBER, reset.began_ms[1]),
    FIELD("thirdLastResetMs", FIELD_NUMBER, reset.began_ms[2]),
    FIELD("hadFatalError", FIELD_FLAG, had_fatal_error),
    FIELD("leftForReset", FIELD_FLAG, left_for_reset),
    FIELD("handReset", FIELD_TEXT, hand_reset_stamp),
    FIELD("waiting", FIELD_FLAG, holder_is_waiting),
    FIELD("failedTrialSha256", FIELD_TEXT, trial.failed_sha256),
    FIELD("downAfterTrial", FIELD_FLAG, trial.left_port_down),
    FIELD("restoreName", FIELD_TEXT, trial.restore.name),
    FIELD("restoreInterfaceId", FIELD_TEXT, trial.restore.interface_id),
    FIELD("restoreAfuId", FIELD_TEXT, trial.restore.afu_id),
    FIELD("restoreBitstream", FIELD_TEXT, trial.restore.bitstream),
    FIELD("unansweredSinceReset", FIELD_FLAG, hidden.follows_reset),
    FIELD("objectUid", FIELD_TEXT, object_uid),
    FIELD("programCount", FIELD_NUMBER, program_count),
};

static void set_flag(json_t *record, const char *key, bool flag)
{
    if (flag)
        json_object_set_new(record, key, json_true());
}

static json_t *port_to_json(const struct port *port)
{
    const struct contents *contents = &port->contents;
    json_t *record = json_object();

    for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++) {
        const void *member = (const char *)port + field->offset;

        if (field->type == FIELD_TEXT && *(const char *)member)
            json_object_set_new(record, field->key, json_string_lossy(member));
        if (field->type == FIELD_FLAG)
            set_flag(record, field->key, *(const bool *)member);
        if (field->type == FIELD_NUMBER && *(const int64_t *)member)
            json_object_set_new(record, field->key, json_integer(*(const int64_t *)member));
    }
    /* The ID of a virtual function's port does not tell which card to go on resetting. */
    if (port->left_for_reset)
        json_object_set_new(record, "card", json_string_lossy(port->seen.card.id));
    /* The next agent cannot read it under a pod. */
    if (port->seen.hides_function && port->seen.afu_id[0] && port->job.state != JOB_LOADING)
        json_object_set_new(record, "hiddenAfuId", json_string(port->seen.afu_id));
    if (port->mode != NODE_MODE_NONE)
        json_object_set_new(record, "mode", json_string(node_mode_name(port->mode)));
    if (port->watch.harm != HARM_NONE)
        json_object_set_new(record, "harm", json_string(harm_name(port->watch.harm)));
    if (port->watch.state != WATCH_UNSURE)
        json_object_set_new(record, "started", json_boolean(port->watch.state >= WATCH_RUNNING));
    set_flag(record, "paused", port->watch.state == WATCH_PAUSED);
    set_flag(record, "resetsGivenUp", port->reset.state == RESET_GIVEN_UP);
    set_flag(record, "held", port->holder != HOLDER_FREE);
    set_flag(record, "granted", port->holder >= HOLDER_GRANTED);
    set_flag(record, "assumed", contents->state == CONTENTS_FOUND && contents->build.store_id[0]);
    /* An agent that finds this after a crash cannot tell how the load ended. */
    set_flag(record, "untrusted",
             contents->state == CONTENTS_UNKNOWN || port->job.state == JOB_LOADING);
    return record;
}

/* Fills in what an agent left out that knew no last namespace, and no grant in mode af. */
static void complete_old_record(struct port *port)
{
    struct resource_ids ids;

    if (!port->last_namespace[0] && port->contents.tenant[0]) {
        TEXT_COPY(port->last_namespace, port->contents.tenant);
        TEXT_COPY(port->memory.use.namespace, port->contents.tenant);
    }
    if (port->holder == HOLDER_GRANTED && !port->grant.afu_id[0] &&
        resource_parse(port->resource, &ids) && ids.afu_id[0]) {
        bool is_loaded = port_loaded_build(port, ids.afu_id);

        TEXT_COPY(port->grant.interface_id, ids.interface_id);
        TEXT_COPY(port->grant.afu_id, is_loaded ? port->contents.build.store_id : ids.afu_id);
    }
}

static void port_from_json(struct port *port, const json_t *record)
{
    for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++) {
        const json_t *value = json_object_get(record, field->key);
        void *member = (char *)port + field->offset;

        if (field->type == FIELD_TEXT)
            text_copy(member, field->size, json_string_value(value));
        else if (field->type == FIELD_FLAG)
            *(bool *)member = json_is_true(value);
        else
            *(int64_t *)member = json_integer_value(value);
    }
    if (JSON_TEXT_AT(record, "card")[0])
        TEXT_COPY(port->seen.card.id, JSON_TEXT_AT(record, "card"));
    TEXT_COPY(port->seen.afu_id, JSON_TEXT_AT(record, "hiddenAfuId"));
    port->seen.hides_function = port->seen.afu_id[0] != '\0';
    port->mode = node_mode_parse(JSON_TEXT_AT(record, "mode"));
    if (port->claim.owner.uid[0]) {
        port->claim.owner.resource_claim = port->owner.resource_claim;
        port->holder = json_is_true(JSON_AT(record, "granted")) ? HOLDER_GRANTED : HOLDER_CLAIMED;
    } else if (json_is_true(JSON_AT(record, "held"))) {
        port->holder = HOLDER_RESERVED;
    }
    if (json_is_true(JSON_AT(record, "untrusted")))
        port->contents.state = CONTENTS_UNKNOWN;
    else if (port->contents.build.store_id[0] && !json_is_true(JSON_AT(record, "assumed")))
        port->contents.state = CONTENTS_LOADED;
    if (JSON_AT(record, "started"))
        port->watch.state =
            json_is_true(JSON_AT(record, "started")) ? WATCH_RUNNING : WATCH_NOT_STARTED;
    if (json_is_true(JSON_AT(record, "paused")))
        port->watch.state = WATCH_PAUSED;
    port->watch.harm = harm_from_name(JSON_TEXT_AT(record, "harm"));
    /* No fence is needed, since kubelet has had none of the ports while no agent ran. */
    port->cordon = port->cordon_wanted ? CORDON_IN_FORCE : CORDON_NONE;
    if (json_is_true(JSON_AT(record, "resetsGivenUp")))
        port->reset.state = RESET_GIVEN_UP;
    complete_old_record(port);
}

json_t *port_table_to_json(const struct port_table *table)
{
    json_t *records = json_object();

    PORTS_EACH (port, table)
        json_object_set_new(records, port->seen.id, port_to_json(port));
    return json_pack("{s:s, s:o}", "mode", node_mode_name(table->mode), "ports", records);
}

void port_table_restore(struct port_table *table, const json_t *state)
{
    const char *id;
    const json_t *record;

    table->mode = node_mode_parse(JSON_TEXT_AT(state, "mode"));
    json_object_foreach (JSON_AT(state, "ports"), id, record)
        port_from_json(port_ensure(table, id), record);
}
