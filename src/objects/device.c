#include <kubefpga/objects/device.h>

#include <kubefpga/base/text.h>
#include <kubefpga/objects/bitstream_report.h>
#include <kubefpga/objects/condition.h>

#include <openssl/sha.h>

enum {
    MAX_NAME_LENGTH = 253,
    NAME_HASH_BYTES = 4,
};

const struct kube_resource kube_fpga_devices = { DEVICE_API_VERSION, "fpgadevices" };

#define FIELD(member, ...)                                                                         \
    {                                                                                              \
        offsetof(struct device, member),                                                           \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

/* Every string of a device, and where it comes from. An array becomes a joined list. */
static const struct {
    size_t offset;
    const char *path[4];
} text_fields[] = {
    FIELD(name, "metadata", "name"),
    FIELD(uid, "metadata", "uid"),
    FIELD(resource_version, "metadata", "resourceVersion"),
    FIELD(node, "spec", "nodeName"),
    FIELD(function.name, "spec", "function", "name"),
    FIELD(function.interface_id, "spec", "function", "interfaceId"),
    FIELD(function.afu_id, "spec", "function", "afuId"),
    FIELD(function.rejected_digests, "spec", "function", "rejectedDigests"),
    FIELD(grant.uid, "spec", "grant", "uid"),
    FIELD(grant.container, "spec", "grant", "container"),
    FIELD(refusal.uid, "spec", "refusal", "uid"),
    FIELD(refusal.container, "spec", "refusal", "container"),
    FIELD(refusal.claimed_at, "spec", "refusal", "claimedAt"),
    FIELD(refusal.reason, "spec", "refusal", "reason"),
    FIELD(pool.name, "spec", "pool", "name"),
    FIELD(pool.afu_id, "spec", "pool", "afuId"),
    FIELD(pool.rejected_digests, "spec", "pool", "rejectedDigests"),
    FIELD(pool.proven_digests, "spec", "pool", "provenDigests"),
    FIELD(fence.request, "spec", "fence", "request"),
    FIELD(fence.expires_at, "spec", "fence", "expiresAt"),
    FIELD(move_requested_at, "status", "moveRequestedAt"),
    FIELD(id, "status", "id"),
    FIELD(interface_id, "status", "interfaceId"),
    FIELD(afu_id, "status", "afuId"),
    FIELD(mode, "status", "mode"),
    FIELD(bitstream.store_id, "status", "bitstream", "storeId"),
    FIELD(bitstream.payload_sha256, "status", "bitstream", "payloadSha256"),
    FIELD(failed_bitstream.store_id, "status", "failedBitstream", "storeId"),
    FIELD(failed_bitstream.payload_sha256, "status", "failedBitstream", "payloadSha256"),
    FIELD(claim.namespace, "status", "claim", "namespace"),
    FIELD(claim.pod, "status", "claim", "pod"),
    FIELD(claim.uid, "status", "claim", "uid"),
    FIELD(claim.container, "status", "claim", "container"),
    FIELD(claim.devices, "status", "claim", "devices"),
    FIELD(claim.claimed_at, "status", "claim", "claimedAt"),
};

/* Most fields of an idle device are empty, and share this. */
static const char empty[] = "";

static const char **text_field(struct device *device, size_t index)
{
    return (const char **)((char *)device + text_fields[index].offset);
}

struct device *device_from_json(const json_t *object)
{
    struct device *device = xcalloc(1, sizeof *device);

    for (size_t i = 0; i < ARRAY_SIZE(text_fields); i++) {
        const json_t *value = json_at_path(object, text_fields[i].path);
        const char **field = text_field(device, i);

        if (json_is_array(value))
            *field = device_list_from_json(value);
        else
            *field = json_is_string(value) ? xstrdup(json_string_value(value)) : empty;
    }

    const json_t *conditions = JSON_AT(object, "status", "conditions");
    const json_t *prepared = condition_find(conditions, "Prepared");
    device->unprepared_because = xstrdup(JSON_TEXT_AT(prepared, "message"));
    device->awaits_trial = text_equal(JSON_TEXT_AT(prepared, "reason"), DEVICE_REASON_UNTRIED);
    device->pool.trial = json_is_true(JSON_AT(object, "spec", "pool", "trial"));
    device->withheld =
        text_equal(JSON_TEXT_AT(condition_find(conditions, "Offered"), "reason"), "ForeignDevices");
    device->held = json_is_object(JSON_AT(object, "status", "holder"));
    device->bitstreams = bitstream_reports_from_json(JSON_AT(object, "status", "bitstreams"));
    device->healthy = json_is_true(JSON_AT(object, "status", "healthy"));
    device->failure_blames_file =
        json_is_true(JSON_AT(object, "status", "failedBitstream", "likelyCause"));
    device->program_count = json_integer_value(JSON_AT(object, "status", "programCount"));
    return device;
}

void device_free(struct device *device)
{
    if (!device)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(text_fields); i++) {
        const char *text = *text_field(device, i);

        if (text != empty)
            free((char *)text);
    }
    bitstream_reports_free(device->bitstreams);
    free(device->unprepared_because);
    free(device);
}

char *device_object_name(const char *node, const char *id)
{
    char *name = xasprintf("%s-%s", node, id);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char hash[2 * NAME_HASH_BYTES + 1];

    if (strlen(name) > MAX_NAME_LENGTH) {
        size_t kept = MAX_NAME_LENGTH - strlen(id) - sizeof hash;

        SHA256((const unsigned char *)node, strlen(node), digest);
        text_hex_encode(digest, NAME_HASH_BYTES, hash);
        free(name);
        name = xasprintf("%.*s%s-%s", (int)kept, node, hash, id);
    }
    for (char *colon = strchr(name, ':'); colon; colon = strchr(colon, ':'))
        *colon = '-';
    return name;
}

const char *device_function(const struct device *device)
{
    return device->bitstream.store_id[0] ? device->bitstream.store_id : device->afu_id;
}

bool device_is_granted_to(const struct device *device, const char *uid, const char *container)
{
    return uid[0] && text_equal(device->grant.uid, uid) &&
           text_equal(device->grant.container, container);
}

bool device_refuses(const struct device *device, const char *uid, const char *container,
                    const char *claimed_at)
{
    return uid[0] && text_equal(device->refusal.uid, uid) &&
           text_equal(device->refusal.container, container) &&
           text_equal(device->refusal.claimed_at, claimed_at);
}

unsigned device_failure_weight(bool blames_file)
{
    return blames_file ? DEVICE_REJECTION_WEIGHT : 1;
}

char *device_list_from_json(const json_t *array)
{
    struct buffer list = { 0 };

    for (size_t i = 0; i < json_array_size(array); i++)
        buffer_printf(&list, "%s%s", i > 0 ? "," : "",
                      json_text_or_empty(json_array_get(array, i)));
    return buffer_take(&list);
}

/* Steps through a list: gives the next item and its length, and is false at the end. */
static bool next_item(const char **rest, const char **item, size_t *length)
{
    if (**rest == '\0')
        return false;
    *item = *rest;
    *length = strcspn(*item, ",");
    *rest += *length + ((*item)[*length] == ',');
    return true;
}

json_t *device_list_to_json(const char *list)
{
    json_t *array = list[0] ? json_array() : NULL;
    const char *item;
    size_t length;

    while (next_item(&list, &item, &length))
        json_array_append_new(array, json_stringn(item, length));
    return array;
}

bool device_list_has(const char *list, const char *wanted)
{
    const char *item;
    size_t length;

    while (next_item(&list, &item, &length)) {
        if (length == strlen(wanted) && memcmp(item, wanted, length) == 0)
            return true;
    }
    return false;
}

size_t device_list_count(const char *list)
{
    const char *item;
    size_t length;
    size_t count = 0;

    while (next_item(&list, &item, &length))
        count++;
    return count;
}
