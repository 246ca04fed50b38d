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
    const char *path[5];
} text_fields[] = {
    FIELD(name, "metadata", "name"),
    FIELD(uid, "metadata", "uid"),
    FIELD(resource_version, "metadata", "resourceVersion"),
    FIELD(release, "metadata", "annotations", ANNOTATION_RELEASE),
    FIELD(node, "spec", "nodeName"),
    FIELD(function.name, "spec", "function", "name"),
    FIELD(function.interface_id, "spec", "function", "interfaceId"),
    FIELD(function.afu_id, "spec", "function", "afuId"),
    FIELD(function.bitstream, "spec", "function", "bitstream"),
    FIELD(function.rejected_digests, "spec", "function", "rejectedDigests"),
    FIELD(grant.uid, "spec", "grant", "uid"),
    FIELD(grant.container, "spec", "grant", "container"),
    FIELD(refusal.uid, "spec", "refusal", "uid"),
    FIELD(refusal.container, "spec", "refusal", "container"),
    FIELD(refusal.claimed_at, "spec", "refusal", "claimedAt"),
    FIELD(refusal.reason, "spec", "refusal", "reason"),
    FIELD(pool.name, "spec", "pool", "name"),
    FIELD(pool.afu_id, "spec", "pool", "afuId"),
    FIELD(pool.bitstream, "spec", "pool", "bitstream"),
    FIELD(pool.rejected_digests, "spec", "pool", "rejectedDigests"),
    FIELD(pool.proven_digests, "spec", "pool", "provenDigests"),
    FIELD(trial.id, "spec", "trial", "id"),
    FIELD(trial.afu_id, "spec", "trial", "afuId"),
    FIELD(trial.bitstream, "spec", "trial", "bitstream"),
    FIELD(trial.sha256, "spec", "trial", "sha256"),
    FIELD(trial.rejected_digests, "spec", "trial", "rejectedDigests"),
    FIELD(fence.request, "spec", "fence", "request"),
    FIELD(fence.expires_at, "spec", "fence", "expiresAt"),
    FIELD(move_requested_at, "status", "moveRequestedAt"),
    FIELD(stored_functions, "status", "storedFunctions"),
    FIELD(last_namespace, "status", "lastNamespace"),
    FIELD(memory_used_by, "status", "memoryUsedBy"),
    FIELD(reserved_for, "status", "reservedFor"),
    FIELD(reserved_at, "status", "reservedAt"),
    FIELD(id, "status", "id"),
    FIELD(pci_address, "status", "pciAddress"),
    FIELD(card_id, "status", "cardId"),
    FIELD(interface_id, "status", "interfaceId"),
    FIELD(afu_id, "status", "afuId"),
    FIELD(bitstream.store_id, "status", "bitstream", "storeId"),
    FIELD(bitstream.payload_sha256, "status", "bitstream", "payloadSha256"),
    FIELD(bitstream.sha256, "status", "bitstream", "sha256"),
    FIELD(bitstream.name, "status", "bitstream", "name"),
    FIELD(failed_bitstream.sha256, "status", "failedBitstream", "sha256"),
    FIELD(failed_bitstream.name, "status", "failedBitstream", "name"),
    FIELD(failed_bitstream.store_id, "status", "failedBitstream", "storeId"),
    FIELD(failed_bitstream.payload_sha256, "status", "failedBitstream", "payloadSha256"),
    FIELD(trial_report.id, "status", "trial", "id"),
    FIELD(trial_report.afu_id, "status", "trial", "afuId"),
    FIELD(trial_report.sha256, "status", "trial", "sha256"),
    FIELD(trial_report.message, "status", "trial", "message"),
    FIELD(wants_trial.afu_id, "status", "wantsTrial", "afuId"),
    FIELD(wants_trial.sha256, "status", "wantsTrial", "sha256"),
    FIELD(holder.namespace, "status", "holder", "namespace"),
    FIELD(holder.pod, "status", "holder", "pod"),
    FIELD(holder.uid, "status", "holder", "uid"),
    FIELD(claim.namespace, "status", "claim", "namespace"),
    FIELD(claim.pod, "status", "claim", "pod"),
    FIELD(claim.uid, "status", "claim", "uid"),
    FIELD(claim.container, "status", "claim", "container"),
    FIELD(claim.devices, "status", "claim", "devices"),
    FIELD(claim.claimed_at, "status", "claim", "claimedAt"),
    FIELD(claim.resource_claim.name, "status", "claim", "resourceClaim", "name"),
    FIELD(claim.resource_claim.uid, "status", "claim", "resourceClaim", "uid"),
};

/* Adds a string, or an array as a joined list, and returns where it begins. */
static size_t pack_text(struct buffer *texts, const json_t *value)
{
    size_t start = texts->length;

    buffer_append_text(texts, json_text_or_empty(value));
    for (size_t i = 0; i < json_array_size(value); i++)
        buffer_printf(texts, "%s%s", i > 0 ? "," : "",
                      json_text_or_empty(json_array_get(value, i)));
    if (texts->length == start)
        return 0;
    buffer_append(texts, "", 1);
    return start;
}

/* A faulty port shows no true AFU ID, but keeps its resource name. */
static json_t *offered_function(const json_t *status, enum node_mode mode)
{
    struct resource_ids ids;

    if (!node_mode_traits(mode).names_function)
        return NULL;
    if (resource_parse(JSON_TEXT_AT(status, "resource"), &ids) && ids.afu_id[0])
        return json_string(ids.afu_id);
    return json_incref(JSON_AT(status, "afuId"));
}

static json_t *shell_of(const json_t *status)
{
    const struct shell shell =
        shell_of_card(JSON_TEXT_AT(status, "shell"),
                      (uint64_t)json_integer_value(JSON_AT(status, "shellTimestamp")));

    return shell.text[0] ? json_string(shell.text) : NULL;
}

/* One allocation: the struct, the "" that most fields share, and then the other texts. */
static struct device *new_with_texts(const json_t *object, const json_t *function,
                                     const json_t *unprepared_because)
{
    AUTO_BUFFER struct buffer texts = { 0 };
    json_auto_t *shell = shell_of(JSON_AT(object, "status"));
    size_t starts[ARRAY_SIZE(text_fields)];

    buffer_append(&texts, "", 1);
    for (size_t i = 0; i < ARRAY_SIZE(text_fields); i++)
        starts[i] = pack_text(&texts, json_at_path(object, text_fields[i].path));
    size_t shell_start = pack_text(&texts, shell);
    size_t function_start = pack_text(&texts, function);
    size_t because_start = pack_text(&texts, unprepared_because);
    size_t harm_start =
        pack_text(&texts, JSON_AT(condition_if(object, "Intact", "False"), "message"));
    size_t since_start =
        pack_text(&texts, JSON_AT(condition_if(object, "Healthy", "False"), "lastTransitionTime"));

    struct device *device = xcalloc(1, sizeof *device + texts.length);
    const char *packed = memcpy(device + 1, buffer_text(&texts), texts.length);

    for (size_t i = 0; i < ARRAY_SIZE(text_fields); i++)
        *(const char **)((char *)device + text_fields[i].offset) = packed + starts[i];
    device->shell = packed + shell_start;
    device->offered_function = packed + function_start;
    device->unprepared_because = packed + because_start;
    device->failed_holder_because = packed + harm_start;
    device->unhealthy_since = packed + since_start;
    return device;
}

static enum device_state reported_state(const json_t *object)
{
    const json_t *unhealthy = condition_if(object, "Healthy", "False");
    const json_t *unoffered = condition_if(object, "Offered", "False");

    if (!json_is_true(JSON_AT(object, "status", "healthy")))
        return text_equal(JSON_TEXT_AT(unhealthy, "reason"), "Missing") ? DEVICE_MISSING
                                                                        : DEVICE_UNHEALTHY;
    if (json_is_true(JSON_AT(object, "spec", "cordoned")) ||
        text_equal(JSON_TEXT_AT(unoffered, "reason"), DEVICE_REASON_CORDONED))
        return DEVICE_CORDONED;
    if (TEXT_IS_ONE_OF(JSON_TEXT_AT(unoffered, "reason"), "ForeignDevices", "NoIommu",
                       DEVICE_REASON_CDI_OFF))
        return DEVICE_WITHHELD;
    if (text_equal(JSON_TEXT_AT(unoffered, "reason"), "Moving"))
        return DEVICE_MOVING;
    return unoffered ? DEVICE_UNOFFERED : DEVICE_OFFERED;
}

struct device *device_from_json(const json_t *object)
{
    const json_t *status = JSON_AT(object, "status");
    const json_t *unprepared = condition_if(object, "Prepared", "False");
    enum node_mode mode = node_mode_parse(JSON_TEXT_AT(status, "mode"));
    json_auto_t *function = offered_function(status, mode);
    struct device *device = new_with_texts(object, function, JSON_AT(unprepared, "message"));

    device->closed = JSON_AT(object, "metadata", "labels", LABEL_CLOSED) != NULL;
    device->trial_report.state = trial_state_parse(JSON_TEXT_AT(status, "trial", "state"));
    device->cordoned = json_is_true(JSON_AT(object, "spec", "cordoned"));
    device->node_mode = mode;
    device->reported_state = reported_state(object);
    device->unprepared = reason_from_name(JSON_TEXT_AT(unprepared, "reason"));
    device->prepared = condition_if(object, "Prepared", "True") != NULL;
    device->store_is_known = json_is_array(JSON_AT(status, "storedFunctions"));
    device->held = json_is_object(JSON_AT(status, "holder"));
    device->failure_blames_file = json_is_true(JSON_AT(status, "failedBitstream", "likelyCause"));
    device->program_count = json_integer_value(JSON_AT(status, "programCount"));
    device->bitstreams = bitstream_reports_from_json(JSON_AT(status, "bitstreams"));
    return device;
}

void device_free(struct device *device)
{
    if (device)
        bitstream_reports_free(device->bitstreams);
    free(device);
}

struct device_details device_details_from_json(const json_t *object)
{
    const json_t *status = JSON_AT(object, "status");
    const json_t *unoffered = condition_if(object, "Offered", "False");
    const json_t *trouble = condition_if(object, "Healthy", "False") ?: unoffered;
    struct device_details details = {
        .status = status,
        .offered = !unoffered,
        .emulated = text_equal(JSON_TEXT_AT(status, "driver"), "emulated"),
    };

    if (trouble)
        details.trouble = JSON_TEXT_AT(trouble, "message");
    else if (!json_is_true(JSON_AT(status, "healthy")))
        details.trouble = "not reported as healthy";
    else if (json_is_true(JSON_AT(object, "spec", "cordoned")))
        details.trouble = "the card is being cordoned";
    return details;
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

bool device_holds_granted(const struct device *device)
{
    return text_equal(device->function.afu_id, device_function(device)) ||
           (device->function.bitstream[0] &&
            text_equal(device->function.bitstream, device->bitstream.name));
}

bool device_function_is_blank(const char *id)
{
    return id[strspn(id, "0")] == '\0';
}

bool device_admits(const struct device *device, const char *namespace)
{
    return !device->reserved_for[0] || text_equal(device->reserved_for, namespace);
}

bool device_is_granted_to(const struct device *device, const char *uid, const char *container)
{
    return uid[0] && text_equal(device->grant.uid, uid) &&
           text_equal(device->grant.container, container);
}

bool device_claim_is_granted(const struct device *device)
{
    return device_is_granted_to(device, device->claim.uid, device->claim.container);
}

bool device_refuses(const struct device *device, const char *uid, const char *container,
                    const char *claimed_at)
{
    return uid[0] && text_equal(device->refusal.uid, uid) &&
           text_equal(device->refusal.container, container) &&
           text_equal(device->refusal.claimed_at, claimed_at);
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
