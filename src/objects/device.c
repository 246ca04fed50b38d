#include <kubefpga/objects/device.h>

#include <kubefpga/base/shared_text.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/bitstream_report.h>
#include <kubefpga/objects/condition.h>

#include <openssl/sha.h>

enum {
    MAX_NAME_LENGTH = 253,
    NAME_HASH_BYTES = 4,
};

const struct kube_resource kube_fpga_devices = { DEVICE_API_VERSION, "fpgadevices" };

/* clang-format off */
#define FIELD(member, ...) { offsetof(struct device, member), false, { __VA_ARGS__ } }
#define USE_FIELD(member, ...) { offsetof(struct device, member), true, { __VA_ARGS__ } }
#define RARE_FIELD(member, ...) { offsetof(struct device_rarities, member), false, { __VA_ARGS__ } }
/* clang-format on */

/* A shared text, and where it comes from. An array becomes a joined list. */
struct text_field {
    size_t offset;
    bool is_of_use;      /* see DEVICE_DIFFERS_IN_USE */
    const char *path[5]; /* empty where device_from_json() sets it */
};

static const struct text_field text_fields[] = {
    FIELD(release, "metadata", "annotations", ANNOTATION_RELEASE),
    FIELD(node, "spec", "nodeName"),
    USE_FIELD(function.name, "spec", "function", "name"),
    USE_FIELD(function.interface_id, "spec", "function", "interfaceId"),
    USE_FIELD(function.afu_id, "spec", "function", "afuId"),
    USE_FIELD(function.bitstream, "spec", "function", "bitstream"),
    USE_FIELD(function.rejected_digests, "spec", "function", "rejectedDigests"),
    USE_FIELD(grant.uid, "spec", "grant", "uid"),
    USE_FIELD(grant.container, "spec", "grant", "container"),
    USE_FIELD(refusal.uid, "spec", "refusal", "uid"),
    USE_FIELD(refusal.container, "spec", "refusal", "container"),
    USE_FIELD(refusal.claimed_at, "spec", "refusal", "claimedAt"),
    USE_FIELD(refusal.reason, "spec", "refusal", "reason"),
    FIELD(pool.name, "spec", "pool", "name"),
    FIELD(pool.afu_id, "spec", "pool", "afuId"),
    FIELD(pool.bitstream, "spec", "pool", "bitstream"),
    FIELD(pool.rejected_digests, "spec", "pool", "rejectedDigests"),
    FIELD(pool.proven_digests, "spec", "pool", "provenDigests"),
    FIELD(move_requested_at, "status", "moveRequestedAt"),
    FIELD(stored_functions, "status", "storedFunctions"),
    USE_FIELD(last_namespace, "status", "lastNamespace"),
    USE_FIELD(memory_used_by, "status", "memoryUsedBy"),
    USE_FIELD(reserved_for, "status", "reservedFor"),
    USE_FIELD(reserved_at, "status", "reservedAt"),
    FIELD(id, "status", "id"),
    FIELD(pci_address, "status", "pciAddress"),
    FIELD(card_id, "status", "cardId"),
    FIELD(interface_id, "status", "interfaceId"),
    USE_FIELD(afu_id, "status", "afuId"),
    USE_FIELD(bitstream.store_id, "status", "bitstream", "storeId"),
    USE_FIELD(bitstream.payload_sha256, "status", "bitstream", "payloadSha256"),
    USE_FIELD(bitstream.sha256, "status", "bitstream", "sha256"),
    USE_FIELD(bitstream.name, "status", "bitstream", "name"),
    USE_FIELD(holder.namespace, "status", "holder", "namespace"),
    USE_FIELD(holder.pod, "status", "holder", "pod"),
    USE_FIELD(holder.uid, "status", "holder", "uid"),
    USE_FIELD(claim.namespace, "status", "claim", "namespace"),
    USE_FIELD(claim.pod, "status", "claim", "pod"),
    USE_FIELD(claim.uid, "status", "claim", "uid"),
    USE_FIELD(claim.container, "status", "claim", "container"),
    USE_FIELD(claim.devices, "status", "claim", "devices"),
    USE_FIELD(claim.claimed_at, "status", "claim", "claimedAt"),
    USE_FIELD(claim.resource_claim.name, "status", "claim", "resourceClaim", "name"),
    USE_FIELD(claim.resource_claim.uid, "status", "claim", "resourceClaim", "uid"),
    FIELD(shell, NULL),
    FIELD(offered_function, NULL),
    USE_FIELD(unprepared_because, NULL),
    FIELD(failed_holder_because, NULL),
    FIELD(unhealthy_since, NULL),
};

static const struct text_field rare_fields[] = {
    RARE_FIELD(trial.id, "spec", "trial", "id"),
    RARE_FIELD(trial.afu_id, "spec", "trial", "afuId"),
    RARE_FIELD(trial.bitstream, "spec", "trial", "bitstream"),
    RARE_FIELD(trial.sha256, "spec", "trial", "sha256"),
    RARE_FIELD(trial.rejected_digests, "spec", "trial", "rejectedDigests"),
    RARE_FIELD(fence.request, "spec", "fence", "request"),
    RARE_FIELD(fence.expires_at, "spec", "fence", "expiresAt"),
    RARE_FIELD(failed_bitstream.sha256, "status", "failedBitstream", "sha256"),
    RARE_FIELD(failed_bitstream.name, "status", "failedBitstream", "name"),
    RARE_FIELD(failed_bitstream.store_id, "status", "failedBitstream", "storeId"),
    RARE_FIELD(failed_bitstream.payload_sha256, "status", "failedBitstream", "payloadSha256"),
    RARE_FIELD(trial_report.id, "status", "trial", "id"),
    RARE_FIELD(trial_report.afu_id, "status", "trial", "afuId"),
    RARE_FIELD(trial_report.sha256, "status", "trial", "sha256"),
    RARE_FIELD(trial_report.message, "status", "trial", "message"),
    RARE_FIELD(wants_trial.afu_id, "status", "wantsTrial", "afuId"),
    RARE_FIELD(wants_trial.sha256, "status", "wantsTrial", "sha256"),
};

static const struct device_rarities no_rarities = {
    .trial = { "", "", "", "", "" },
    .fence = { "", "" },
    .trial_report = { "", "", "", "", TRIAL_NONE },
    .wants_trial = { "", "" },
    .failed_bitstream = { "", "", "", "" },
};

static const char **text_at(const void *owner, const struct text_field *field)
{
    return (const char **)((const char *)owner + field->offset);
}

/* Of a string, or of an array as a joined list. */
static const char *share_value(const json_t *value)
{
    AUTO_BUFFER struct buffer list = { 0 };

    if (!json_is_array(value))
        return text_share(json_text_or_empty(value));
    for (size_t i = 0; i < json_array_size(value); i++)
        buffer_printf(&list, "%s%s", i > 0 ? "," : "",
                      json_text_or_empty(json_array_get(value, i)));
    return text_share(buffer_text(&list));
}

/* A faulty port shows no true AFU ID, but keeps its resource name. */
static const char *share_offered_function(const json_t *status, enum node_mode mode)
{
    struct resource_ids ids;

    if (!node_mode_traits(mode).names_function)
        return text_share("");
    if (resource_parse(JSON_TEXT_AT(status, "resource"), &ids) && ids.afu_id[0])
        return text_share(ids.afu_id);
    return text_share(JSON_TEXT_AT(status, "afuId"));
}

static struct shell shell_of(const json_t *status)
{
    return shell_of_card(JSON_TEXT_AT(status, "shell"),
                         (uint64_t)json_integer_value(JSON_AT(status, "shellTimestamp")));
}

static const struct device_rarities *rarities_from_json(const json_t *object)
{
    AUTO_FREE struct device_rarities *rare = xcalloc(1, sizeof *rare);

    rare->trial_report.state = trial_state_parse(JSON_TEXT_AT(object, "status", "trial", "state"));

    bool has_any = rare->trial_report.state != TRIAL_NONE;
    for (size_t i = 0; i < ARRAY_SIZE(rare_fields); i++) {
        const char *text = share_value(json_at_path(object, rare_fields[i].path));

        *text_at(rare, &rare_fields[i]) = text;
        has_any |= text[0] != '\0';
    }
    return has_any ? STEAL(rare) : &no_rarities;
}

static void rarities_free(const struct device_rarities *rare)
{
    if (rare == &no_rarities)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(rare_fields); i++)
        text_unshare(*text_at(rare, &rare_fields[i]));
    free((void *)rare);
}

/* One allocation for the struct, and the three texts that no other device has. */
static struct device *new_with_identity(const json_t *metadata)
{
    const char *name = JSON_TEXT_AT(metadata, "name");
    const char *uid = JSON_TEXT_AT(metadata, "uid");
    const char *version = JSON_TEXT_AT(metadata, "resourceVersion");
    size_t name_size = strlen(name) + 1, uid_size = strlen(uid) + 1;
    size_t version_size = strlen(version) + 1;
    struct device *device = xcalloc(1, sizeof *device + name_size + uid_size + version_size);
    char *texts = (char *)(device + 1);

    device->name = memcpy(texts, name, name_size);
    device->uid = memcpy(texts + name_size, uid, uid_size);
    device->resource_version = memcpy(texts + name_size + uid_size, version, version_size);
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
    if (TEXT_IS_ONE_OF(JSON_TEXT_AT(unoffered, "reason"), "ForeignDevices", "NoIommu", "NeedsDra",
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
    struct device *device = new_with_identity(JSON_AT(object, "metadata"));

    for (size_t i = 0; i < ARRAY_SIZE(text_fields); i++) {
        if (text_fields[i].path[0])
            *text_at(device, &text_fields[i]) =
                share_value(json_at_path(object, text_fields[i].path));
    }
    device->shell = text_share(shell_of(status).text);
    device->offered_function = share_offered_function(status, mode);
    device->unprepared_because = text_share(JSON_TEXT_AT(unprepared, "message"));
    device->failed_holder_because =
        text_share(JSON_TEXT_AT(condition_if(object, "Intact", "False"), "message"));
    device->unhealthy_since =
        text_share(JSON_TEXT_AT(condition_if(object, "Healthy", "False"), "lastTransitionTime"));

    device->closed = JSON_AT(object, "metadata", "labels", LABEL_CLOSED) != NULL;
    device->rare = rarities_from_json(object);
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
    if (!device)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(text_fields); i++)
        text_unshare(*text_at(device, &text_fields[i]));
    rarities_free(device->rare);
    bitstream_reports_free(device->bitstreams);
    free(device);
}

/* Equal texts and reports have one address. So any field, also a new one, counts by its bytes. */
static bool have_same_bytes(const void *a, const void *b, size_t size)
{
    return memcmp(a, b, size) == 0;
}

enum device_difference device_compare(const struct device *a, const struct device *b)
{
    struct device blend; /* b, with more and more of a */

    if (!text_equal(a->name, b->name) || !text_equal(a->uid, b->uid) ||
        !have_same_bytes(a->rare, b->rare, sizeof *a->rare))
        return DEVICE_DIFFERS;
    memcpy(&blend, b, sizeof blend);
    blend.rare = a->rare;
    blend.name = a->name;
    blend.uid = a->uid;
    blend.resource_version = a->resource_version;
    if (have_same_bytes(a, &blend, sizeof blend))
        return DEVICE_SAME;

    for (size_t i = 0; i < ARRAY_SIZE(text_fields); i++) {
        if (text_fields[i].is_of_use)
            *text_at(&blend, &text_fields[i]) = *text_at(a, &text_fields[i]);
    }
    blend.held = a->held;
    blend.prepared = a->prepared;
    blend.unprepared = a->unprepared;
    blend.program_count = a->program_count;
    return have_same_bytes(a, &blend, sizeof blend) ? DEVICE_DIFFERS_IN_USE : DEVICE_DIFFERS;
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
