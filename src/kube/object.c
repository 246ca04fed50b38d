#include "object.h"

#include "stream.h"

#include <kubefpga/base/log.h>
#include <kubefpga/base/pick.h>
#include <kubefpga/base/text.h>

static const struct pick_field identity_metadata[] = {
    { PICK_KEY("name") },
    { PICK_KEY("namespace") },
    { PICK_KEY("uid") },
    { PICK_KEY("resourceVersion") },
    { 0 },
};

const struct pick_field kube_identity_fields[] = {
    { PICK_KEY("metadata"), .type = PICK_OBJECT, .fields = identity_metadata },
    { 0 },
};

static const struct pick_field lifetime_metadata[] = {
    { PICK_KEY("generation") },
    { PICK_KEY("creationTimestamp") },
    { PICK_KEY("deletionTimestamp") },
    { 0 },
};

const struct pick_field kube_spec_and_status_fields[] = {
    { PICK_KEY("apiVersion") },
    { PICK_KEY("kind") },
    { PICK_KEY("metadata"), .type = PICK_OBJECT, .fields = lifetime_metadata },
    { PICK_KEY("spec"), .type = PICK_ANY },
    { PICK_KEY("status"), .type = PICK_ANY },
    { 0 },
};

/* The server stores managedFields as its writer sent it, and keeps it if an update has none. */
static const struct pick_field default_metadata[] = {
    { PICK_KEY("managedFields"), .type = PICK_NONE },
    { PICK_OTHER_KEYS, .type = PICK_ANY },
    { 0 },
};

static const struct pick_field default_fields[] = {
    { PICK_KEY("metadata"), .type = PICK_OBJECT, .fields = default_metadata },
    { PICK_OTHER_KEYS, .type = PICK_ANY },
    { 0 },
};

const struct pick_field kube_every_field[] = { { PICK_OTHER_KEYS, .type = PICK_ANY }, { 0 } };

/* The object of an ERROR event is a Status. */
static const struct pick_field identity_or_status_fields[] = {
    { PICK_KEY("metadata"), .type = PICK_OBJECT, .fields = identity_metadata },
    { PICK_KEY("code") },
    { PICK_KEY("message") },
    { 0 },
};

enum text_kind {
    TEXT_OBJECT,
    TEXT_EVENT,
};

/* As pick_json_lenient(). `fields` are the object's, also where an event is around it. */
static int pick(const struct buffer *text, enum text_kind kind, const struct pick_field *fields,
                json_t **out, struct error *err)
{
    const struct pick_field event_fields[] = {
        { PICK_KEY("type") },
        { PICK_KEY("object"), .type = PICK_OBJECT, .fields = fields },
        { 0 },
    };

    if (pick_json_lenient(buffer_text(text), text->length,
                          kind == TEXT_EVENT ? event_fields : fields, out, err) == 0)
        return json_is_object(*out) ? 0 : error_set(err, "it is another value");
    if (text->length == KUBE_MAX_OBJECT_BYTES)
        error_set(err, "it is larger than %d MiB", KUBE_MAX_OBJECT_BYTES >> 20);
    return -1;
}

/* NULL if the text is no JSON object. One that was cut off has its identity near the start. */
static json_t *read_identity(const struct buffer *text, enum text_kind kind, struct error *err)
{
    const struct pick_field *fields =
        kind == TEXT_EVENT ? identity_or_status_fields : kube_identity_fields;
    json_auto_t *identity = NULL;

    if (pick(text, kind, fields, &identity, err) == 0)
        return STEAL(identity);

    const json_t *object = kind == TEXT_EVENT ? JSON_AT(identity, "object") : identity;
    if (text->length == KUBE_MAX_OBJECT_BYTES && JSON_AT(object, "metadata", "resourceVersion"))
        return STEAL(identity);
    error_wrap(err, "the answer is not a JSON object");
    return NULL;
}

static const struct pick_field *first_table(const struct kube_target *target)
{
    if (target->fields[0])
        return target->fields[0];
    /* Only administrators write these, and their managedFields tell when the caBundle changed. */
    return target->resource == &kube_webhook_configurations ? kube_every_field : default_fields;
}

/* Adds the target's fields to the identity and returns that, or leaves it alone and gives NULL. */
static json_t *read_fields(const struct kube_target *target, const struct buffer *text,
                           enum text_kind kind, json_t *identity, struct error *err)
{
    json_auto_t *first = NULL;
    json_auto_t *second = NULL;

    if (pick(text, kind, first_table(target), &first, err) < 0 ||
        (target->fields[1] && pick(text, kind, target->fields[1], &second, err) < 0))
        return NULL;
    json_object_update_recursive(identity, first);
    json_object_update_recursive(identity, second);
    return json_incref(identity);
}

static void log_unreadable(const struct kube_target *target, const json_t *identity,
                           const struct error *why)
{
    log_warning(target->keeps_unreadable ? "read only the name of an unreadable object"
                                         : "left out an unreadable object",
                LOG_TEXT("resource", target->resource->plural),
                LOG_TEXT("namespace", JSON_TEXT_AT(identity, "metadata", "namespace")),
                LOG_TEXT("name", JSON_TEXT_AT(identity, "metadata", "name")), LOG_ERROR(why));
}

json_t *object_read_answer(const struct kube_target *target, const struct buffer *text,
                           struct error *err)
{
    json_auto_t *identity = read_identity(text, TEXT_OBJECT, err);

    if (!identity)
        return NULL;

    json_t *object = read_fields(target, text, TEXT_OBJECT, identity, err);
    if (!object) {
        err->code = KUBE_UNREADABLE;
        error_wrap(err, "the object is unreadable");
    }
    return object;
}

int object_read_item(const struct kube_target *target, const struct buffer *text, json_t **item,
                     struct error *err)
{
    struct error why = { 0 };
    json_auto_t *identity = read_identity(text, TEXT_OBJECT, err);

    if (!identity)
        return -1;
    *item = read_fields(target, text, TEXT_OBJECT, identity, &why);
    if (*item)
        return 0;
    log_unreadable(target, identity, &why);
    if (target->keeps_unreadable)
        *item = STEAL(identity);
    return 0;
}

json_t *object_read_event(const struct kube_target *target, const struct buffer *text,
                          struct error *err)
{
    struct error why = { 0 };
    json_auto_t *identity = read_identity(text, TEXT_EVENT, err);

    if (!TEXT_IS_ONE_OF(JSON_TEXT_AT(identity, "type"), "ADDED", "MODIFIED"))
        return STEAL(identity);

    json_t *event = read_fields(target, text, TEXT_EVENT, identity, &why);
    if (event)
        return event;
    log_unreadable(target, JSON_AT(identity, "object"), &why);
    /* Its older version may grant what this one has taken back, so that must go either way. */
    if (!target->keeps_unreadable)
        json_object_set_new(identity, "type", json_string("DELETED"));
    return STEAL(identity);
}
