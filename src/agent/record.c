#include "record.h"

#include <kubefpga/base/text.h>

enum field_type {
    FIELD_TEXT,
    FIELD_FLAG,
    FIELD_NUMBER,
};

#define FIELD(key, type, member)                                                                   \
    {                                                                                              \
        key, type, offsetof(struct port_record, member),                                           \
            sizeof(((struct port_record *)NULL)->member)                                           \
    }

/* The keys are stored on nodes, and an upgraded agent reads them: add, but never rename. */
static const struct field {
    const char *key;
    enum field_type type;
    size_t offset;
    size_t size;
} fields[] = {
    FIELD("resource", FIELD_TEXT, resource),
    FIELD("mode", FIELD_TEXT, mode),
    FIELD("held", FIELD_FLAG, hold.held),
    FIELD("holderNamespace", FIELD_TEXT, hold.owner.namespace),
    FIELD("holderPod", FIELD_TEXT, hold.owner.pod),
    FIELD("holderUid", FIELD_TEXT, hold.owner.uid),
    FIELD("allocatedAtMs", FIELD_NUMBER, hold.allocated_ms),
    FIELD("allocatedNodes", FIELD_TEXT, allocated_nodes),
    FIELD("claimNamespace", FIELD_TEXT, claim.owner.namespace),
    FIELD("claimPod", FIELD_TEXT, claim.owner.pod),
    FIELD("claimUid", FIELD_TEXT, claim.owner.uid),
    FIELD("claimContainer", FIELD_TEXT, claim.container),
    FIELD("claimDevices", FIELD_TEXT, claim.devices),
    FIELD("claimedAt", FIELD_TEXT, claim.claimed_at),
    FIELD("granted", FIELD_FLAG, grant.given),
    FIELD("grantedName", FIELD_TEXT, grant.function_name),
    FIELD("grantedInterfaceId", FIELD_TEXT, grant.interface_id),
    FIELD("grantedAfuId", FIELD_TEXT, grant.afu_id),
    FIELD("grantedRejectedDigests", FIELD_TEXT, grant.rejected_digests),
    FIELD("exclusiveFor", FIELD_TEXT, exclusive_for),
    FIELD("storeId", FIELD_TEXT, contents.build.store_id),
    FIELD("payloadSha256", FIELD_TEXT, contents.build.payload_sha256),
    FIELD("afuId", FIELD_TEXT, contents.afu_id),
    FIELD("fileIdentity", FIELD_TEXT, contents.file_identity),
    FIELD("tenant", FIELD_TEXT, contents.tenant),
    FIELD("assumed", FIELD_FLAG, contents.assumed),
    FIELD("untrusted", FIELD_FLAG, contents.untrusted),
    FIELD("fault", FIELD_TEXT, fault.message),
    FIELD("faultStoreId", FIELD_TEXT, fault.build.store_id),
    FIELD("faultPayloadSha256", FIELD_TEXT, fault.build.payload_sha256),
    FIELD("faultBlamesFile", FIELD_FLAG, fault.blames_file),
    FIELD("portWentDown", FIELD_FLAG, fault.port_went_down),
    FIELD("objectUid", FIELD_TEXT, object_uid),
    FIELD("programCount", FIELD_NUMBER, program_count),
};

bool claim_equal(const struct claim *a, const struct claim *b)
{
    return text_equal(a->owner.uid, b->owner.uid) && text_equal(a->container, b->container) &&
           text_equal(a->devices, b->devices);
}

void fault_recover(struct fault *fault)
{
    *fault = fault->blames_file ? (struct fault){ .build = fault->build, .blames_file = true }
                                : (struct fault){ 0 };
}

json_t *record_to_json(const struct port_record *record)
{
    json_t *object = json_object();

    for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++) {
        const void *member = (const char *)record + field->offset;

        if (field->type == FIELD_TEXT && *(const char *)member)
            json_object_set_new(object, field->key, json_string_lossy(member));
        if (field->type == FIELD_FLAG && *(const bool *)member)
            json_object_set_new(object, field->key, json_true());
        if (field->type == FIELD_NUMBER && *(const int64_t *)member)
            json_object_set_new(object, field->key, json_integer(*(const int64_t *)member));
    }
    return object;
}

void record_from_json(const json_t *object, struct port_record *record)
{
    for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++) {
        const json_t *value = json_object_get(object, field->key);
        void *member = (char *)record + field->offset;

        if (field->type == FIELD_TEXT)
            text_copy(member, field->size, json_string_value(value));
        else if (field->type == FIELD_FLAG)
            *(bool *)member = json_is_true(value);
        else
            *(int64_t *)member = json_integer_value(value);
    }
}
