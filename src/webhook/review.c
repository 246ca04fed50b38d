#include "review.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>
#include <kubefpga/mapping/resource_claim.h>
#include <kubefpga/mapping/update.h>

#include <sys/param.h>

#define API_VERSION "admission.k8s.io/v1"
#define MARK(field)                                                                                \
    "{\"op\":\"add\",\"path\":\"/metadata/" field "\",\"value\":\"" DEMAND_ADMITTED_UID "\"}"

enum {
    MAX_FIELD_LENGTH = 256,
    ENVELOPE_SIZE = 512,
    HEAD_SIZE = 192,
};

static const struct pick_field kind_fields[] = { { PICK_KEY("group") },
                                                 { PICK_KEY("kind") },
                                                 { 0 } };
static const struct pick_field resource_fields[] = { { PICK_KEY("resource") }, { 0 } };

/* All but the objects. */
/* clang-format off */
#define REQUEST_FIELDS                                                                             \
    { PICK_KEY("uid") },                                                                           \
    { PICK_KEY("kind"), .type = PICK_OBJECT, .fields = kind_fields },                              \
    { PICK_KEY("resource"), .type = PICK_OBJECT, .fields = resource_fields },                      \
    { PICK_KEY("subResource") },                                                                   \
    { PICK_KEY("name") },                                                                          \
    { PICK_KEY("namespace") },                                                                     \
    { PICK_KEY("operation") }

#define REVIEW_FIELDS(request_fields)                                                              \
    { PICK_KEY("apiVersion") },                                                                    \
    { PICK_KEY("kind") },                                                                          \
    { PICK_KEY("request"), .type = PICK_OBJECT, .fields = (request_fields) },                      \
    { 0 }
/* clang-format on */

static const struct pick_field new_pod_fields[] = {
    REQUEST_FIELDS,
    { PICK_KEY("object"), .type = PICK_OBJECT, .fields = pod_fields },
    { 0 },
};

static const struct pick_field pod_update_fields[] = {
    REQUEST_FIELDS,
    { PICK_KEY("object"), .type = PICK_OBJECT, .fields = update_fields },
    { PICK_KEY("oldObject"), .type = PICK_OBJECT, .fields = update_fields },
    { 0 },
};

static const struct pick_field one_claim_fields[] = {
    REQUEST_FIELDS,
    { PICK_KEY("object"), .type = PICK_OBJECT, .fields = claim_admission_fields },
    { 0 },
};

static const struct pick_field claim_update_fields[] = {
    REQUEST_FIELDS,
    { PICK_KEY("object"), .type = PICK_OBJECT, .fields = claim_admission_fields },
    { PICK_KEY("oldObject"), .type = PICK_OBJECT, .fields = claim_admission_fields },
    { 0 },
};

const struct pick_field review_fields[] = { REVIEW_FIELDS(new_pod_fields) };
static const struct pick_field pod_update_review[] = { REVIEW_FIELDS(pod_update_fields) };
static const struct pick_field one_claim_review[] = { REVIEW_FIELDS(one_claim_fields) };
static const struct pick_field claim_update_review[] = { REVIEW_FIELDS(claim_update_fields) };

static const struct pick_field *const fields_of_topic[] = {
    [REVIEW_NEW_POD] = review_fields,       [REVIEW_POD_UPDATE] = pod_update_review,
    [REVIEW_NEW_CLAIM] = one_claim_review,  [REVIEW_CLAIM_UPDATE] = claim_update_review,
    [REVIEW_ALLOCATION] = one_claim_review,
};

/* An absent or null field, also of an absent or null parent, reads as "". */
static int read_text(const json_t *parent, const char *parent_name, const char *key,
                     const char **text, struct error *err)
{
    const json_t *value = json_object_get(parent, key);

    *text = json_text_or_empty(value);
    if (parent && !json_is_null(parent) && !json_is_object(parent))
        return error_set(err, "%s must be an object", parent_name);
    if (!value || json_is_null(value))
        return 0;
    if (!json_is_string(value) || json_string_length(value) > MAX_FIELD_LENGTH ||
        json_string_length(value) != strlen(*text))
        return error_set(err, "%s.%s must be a string of at most %d bytes, with no NUL",
                         parent_name, key, MAX_FIELD_LENGTH);
    return 0;
}

static int require_text(const json_t *parent, const char *parent_name, const char *key,
                        const char **text, struct error *err)
{
    if (read_text(parent, parent_name, key, text, err) < 0)
        return -1;
    return (*text)[0] ? 0 : error_set(err, "%s.%s is missing", parent_name, key);
}

static enum review_topic topic_of_claim(const char *operation, const char *subresource)
{
    if (text_equal(operation, "CREATE"))
        return REVIEW_NEW_CLAIM;
    if (!text_equal(operation, "UPDATE"))
        return REVIEW_OTHER;
    return subresource[0] ? REVIEW_ALLOCATION : REVIEW_CLAIM_UPDATE;
}

/* Whatever the request does not say is taken to mean a pod, so that none slips through. */
static int read_topic(const json_t *request, const char *operation, enum review_topic *topic,
                      struct error *err)
{
    const json_t *kind_object = json_object_get(request, "kind");
    const json_t *resource_object = json_object_get(request, "resource");
    const char *group;
    const char *kind;
    const char *resource;
    const char *subresource;

    if (read_text(kind_object, "request.kind", "group", &group, err) < 0 ||
        read_text(kind_object, "request.kind", "kind", &kind, err) < 0 ||
        read_text(resource_object, "request.resource", "resource", &resource, err) < 0 ||
        read_text(request, "request", "subResource", &subresource, err) < 0)
        return -1;

    bool is_pod = !group[0] && !subresource[0] && (!kind[0] || text_equal(kind, "Pod")) &&
                  (!resource[0] || text_equal(resource, "pods"));
    if (is_pod && text_equal(operation, "CREATE"))
        *topic = REVIEW_NEW_POD;
    else if (is_pod && text_equal(operation, "UPDATE"))
        *topic = REVIEW_POD_UPDATE;
    else if (text_equal(group, "resource.k8s.io") && text_equal(kind, "ResourceClaim"))
        *topic = topic_of_claim(operation, subresource);
    return 0;
}

static int read_object(const json_t *request, struct review *review, struct error *err)
{
    review->uid = json_object_get(request, "uid");
    if (review->topic == REVIEW_OTHER || review->topic == REVIEW_POD_UPDATE ||
        review->topic == REVIEW_CLAIM_UPDATE)
        return 0;
    if (require_text(request, "request", "namespace", &review->namespace, err) < 0)
        return -1;
    review->name = JSON_TEXT_AT(request, "name");
    review->object = json_object_get(request, "object");
    if (json_is_object(review->object))
        return 0;
    return error_set(err, "request.object must be a %s",
                     review->topic == REVIEW_NEW_POD ? "pod" : "claim");
}

int review_from_json(const json_t *root, struct review *review, struct error *err)
{
    const json_t *request = json_object_get(root, "request");
    const char *version;
    const char *kind;
    const char *uid;
    const char *operation;

    if (read_text(root, "review", "apiVersion", &version, err) < 0 ||
        read_text(root, "review", "kind", &kind, err) < 0)
        return -1;
    if (!text_equal(version, API_VERSION) || !text_equal(kind, "AdmissionReview"))
        return error_set(err, "expected kind AdmissionReview and apiVersion " API_VERSION);
    if (require_text(request, "request", "uid", &uid, err) < 0 ||
        require_text(request, "request", "operation", &operation, err) < 0 ||
        read_topic(request, operation, &review->topic, err) < 0)
        return -1;
    return read_object(request, review, err);
}

/* The API server names the kind near the start. A wrong guess costs only a second pass. */
static const struct pick_field *guess_fields(const char *body, size_t length)
{
    static const char of_claim[] = "\"kind\":{\"group\":\"resource.k8s.io\"";
    bool seems_claim = memmem(body, MIN(length, HEAD_SIZE), of_claim, strlen(of_claim));

    return fields_of_topic[seems_claim ? REVIEW_NEW_CLAIM : REVIEW_NEW_POD];
}

static int parse_with(const struct pick_field *fields, const char *body, size_t length,
                      struct review *review, struct error *err)
{
    if (pick_json(body, length, fields, &review->picked, err) < 0)
        return error_wrap(err, "bad JSON");
    if (review_from_json(review->picked.root, review, err) < 0)
        return error_wrap(err, "bad AdmissionReview");
    return 0;
}

int review_parse(const char *body, size_t length, struct review *review, struct error *err)
{
    const struct pick_field *guessed = guess_fields(body, length);

    if (parse_with(guessed, body, length, review, err) < 0)
        return -1;
    if (review->topic == REVIEW_OTHER || fields_of_topic[review->topic] == guessed)
        return 0;

    const struct pick_field *needed = fields_of_topic[review->topic];
    review_release(review);
    return parse_with(needed, body, length, review, err);
}

int review_decide(const struct review *review, const struct catalog_view *view,
                  const struct patch_options *options, struct patch *out, struct error *denial)
{
    if (review->topic == REVIEW_NEW_POD)
        return patch_pod(review->object, view, options, out, denial);
    if (review->topic == REVIEW_NEW_CLAIM)
        return patch_claim(review->object, view, options, out, denial);
    return claim_check_allocation(review->object, view, denial);
}

struct pod_demand *review_demand(const struct review *review)
{
    if (review->topic == REVIEW_NEW_POD)
        return pod_demand_from_json(review->object);
    return claim_demand_from_json(review->object, review->topic == REVIEW_ALLOCATION);
}

void review_patch_update(const struct review *review, struct patch *out)
{
    const json_t *object = JSON_AT(review->picked.root, "request", "object");
    const json_t *stored = JSON_AT(review->picked.root, "request", "oldObject");

    if (review->topic == REVIEW_POD_UPDATE)
        update_restore(object, stored, out);
    else if (review->topic == REVIEW_CLAIM_UPDATE)
        claim_restore(object, stored, out);
}

/*
 * The mark is in a field that the API server neither takes from an author nor stores: the UID of a
 * new object, which it sets after the webhooks, and else the obsolete selfLink.
 */
void review_mark(const struct review *review, struct patch *patch)
{
    struct buffer *operations = &patch->operations;

    if (!review->object)
        return;
    if (operations->length > 0)
        operations->data[operations->length - 1] = ',';
    else
        buffer_append_text(operations, "[");
    buffer_append_text(operations,
                       review->topic == REVIEW_ALLOCATION ? MARK("selfLink") "]" : MARK("uid") "]");
}

void review_release(struct review *review)
{
    picked_release(&review->picked);
    *review = (struct review){ 0 };
}

static void append_string(struct buffer *out, const json_t *string)
{
    buffer_append_json_string(out, json_string_value(string), json_string_length(string));
}

static void begin_response(const struct review *review, struct buffer *out)
{
    buffer_append_text(out, "{\"apiVersion\":\"" API_VERSION "\",\"kind\":\"AdmissionReview\","
                            "\"response\":{\"uid\":");
    append_string(out, review->uid);
}

void review_write_allowed(const struct review *review, const struct patch *patch,
                          struct buffer *out)
{
    size_t warning_count = json_array_size(patch->warnings);

    buffer_reserve(out, ENVELOPE_SIZE + patch->operations.length / 3 * 4);
    begin_response(review, out);
    buffer_append_text(out, ",\"allowed\":true");
    if (patch->operations.length > 0) {
        buffer_append_text(out, ",\"patchType\":\"JSONPatch\",\"patch\":\"");
        text_base64_encode(patch->operations.data, patch->operations.length, out);
        buffer_append_text(out, "\"");
    }
    for (size_t i = 0; i < warning_count; i++) {
        buffer_append_text(out, i == 0 ? ",\"warnings\":[" : ",");
        append_string(out, json_array_get(patch->warnings, i));
    }
    buffer_append_text(out, warning_count > 0 ? "]}}" : "}}");
}

void review_write_denied(const struct review *review, const struct error *denial,
                         struct buffer *out)
{
    begin_response(review, out);
    buffer_append_text(out, ",\"allowed\":false,\"status\":{\"status\":\"Failure\",\"code\":403,"
                            "\"reason\":\"Forbidden\",\"message\":");
    buffer_append_json_string(out, denial->text, strlen(denial->text));
    buffer_append_text(out, "}}}");
}
