#include <kubefpga/kube/client.h>

#include "collection.h"
#include "object.h"
#include "path.h"
#include "stream.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>

#include <poll.h>
#include <stdio.h>

#define JSON_TYPE "application/json"
#define APPLY_TYPE "application/apply-patch+yaml" /* of which JSON is a part */
#define METADATA_TYPE(kind) JSON_TYPE ";as=" kind ";g=meta.k8s.io;v=v1," JSON_TYPE

enum {
    DEFAULT_TIMEOUT_MS = 30000,
    PAGE_SIZE = 500,
    MAX_RETRIES = 10,
    RECONNECT_DELAY_MS = 1000,
    WATCH_GRACE_MS = 30000,
};

struct object_call {
    const char *method;
    const char *action; /* for errors */
    const char *content_type;
    const json_t *body;
    bool on_collection;
    bool applies;
};

struct watch_stream {
    const struct watch_request *watch;
    struct line_stream lines;
};

const struct kube_resource kube_pods = { "v1", "pods" };
const struct kube_resource kube_nodes = { "v1", "nodes" };
const struct kube_resource kube_secrets = { "v1", "secrets" };
const struct kube_resource kube_leases = { "coordination.k8s.io/v1", "leases" };
const struct kube_resource kube_webhook_configurations = { "admissionregistration.k8s.io/v1",
                                                           "mutatingwebhookconfigurations" };

/* How long to wait before trying again, or -1 not to. */
static int64_t retry_delay_ms(const struct transport_request *request,
                              struct transport_result result, int status, int retries)
{
    if (retries >= MAX_RETRIES || result.accepted)
        return -1;
    /* Any other method may have taken effect. */
    if (result.outcome == TRANSPORT_BROKEN)
        return text_equal(request->method, "GET") ? RECONNECT_DELAY_MS : -1;
    if (result.outcome != TRANSPORT_REFUSED)
        return -1;
    if (status == KUBE_UNAUTHORIZED)
        return retries == 0 ? 0 : -1;
    /* A version that is too new for this server is better given up than waited for. */
    if (status == KUBE_TIMEOUT && strstr(request->path, "resourceVersion="))
        return -1;
    if (status == KUBE_TOO_MANY_REQUESTS || status >= KUBE_SERVER_ERROR)
        return result.retry_after_ms;
    return -1;
}

static struct transport_result send_with_retries(struct kube_client *client,
                                                 const struct transport_request *request,
                                                 struct error *err)
{
    for (int retries = 0;; retries++) {
        struct error why = { 0 };
        struct transport_result result = transport_send(client, request, &why);

        if (result.outcome == TRANSPORT_DONE)
            return result;
        int64_t delay = retry_delay_ms(request, result, why.code, retries);
        if (delay < 0 || clock_monotonic_ms() + delay >= request->deadline_ms) {
            *err = why;
            return result;
        }
        if (request->stop)
            stop_wait(request->stop, delay);
        else
            poll(NULL, 0, (int)delay);
    }
}

static void apply_limits(const struct kube_client *client, struct transport_request *request,
                         const struct kube_limits *limits)
{
    int64_t timeout = limits && limits->timeout_ms > 0 ? limits->timeout_ms : DEFAULT_TIMEOUT_MS;

    request->deadline_ms =
        clock_monotonic_ms() + (transport_config(client)->request_timeout_ms ?: timeout);
    request->stop = limits ? limits->stop : NULL;
}

static void name_failure(struct error *err, const char *action, const struct kube_target *target)
{
    const char *plural = target->resource->plural;
    bool namespaced = target->namespace && target->namespace[0];

    if (target->name)
        error_wrap(err, "%s %s %s%s%s", action, plural, namespaced ? target->namespace : "",
                   namespaced ? "/" : "", target->name);
    else if (namespaced)
        error_wrap(err, "%s %s in %s", action, plural, target->namespace);
    else
        error_wrap(err, "%s %s", action, plural);
}

static int collect_body(const char *bytes, size_t length, void *body, struct error *err)
{
    (void)err;
    object_text_append(body, bytes, length);
    return 0;
}

static const char *object_type(const struct kube_target *target)
{
    return target->metadata_only ? METADATA_TYPE("PartialObjectMetadata") : JSON_TYPE;
}

static json_t *call_object(struct kube_client *client, const struct kube_target *target,
                           struct object_call call, const struct kube_limits *limits,
                           struct error *err)
{
    AUTO_FREE char *body = call.body ? json_dumps(call.body, JSON_COMPACT) : NULL;
    AUTO_BUFFER struct buffer path = { 0 };
    AUTO_BUFFER struct buffer answer = { 0 };
    json_t *object = NULL;

    kube_path_append(&path, target);
    if (call.applies) {
        kube_path_add_parameter(&path, "fieldManager", transport_manager(client));
        kube_path_add_parameter(&path, "force", "true");
    }
    struct transport_request request = {
        .method = call.method,
        .path = path.data,
        .accept = object_type(target),
        .content_type = body ? call.content_type : NULL,
        .body = body,
        .sink = collect_body,
        .context = &answer,
    };
    apply_limits(client, &request, limits);

    /* Without a name, a DELETE would take the whole collection. */
    if (!call.on_collection && (!target->name || !target->name[0]))
        error_set(err, "the name is empty");
    else if (send_with_retries(client, &request, err).outcome == TRANSPORT_DONE)
        object = object_read_answer(target, &answer, err);
    if (!object)
        name_failure(err, call.action, target);
    return object;
}

json_t *kube_get(struct kube_client *client, const struct kube_target *target,
                 const struct kube_limits *limits, struct error *err)
{
    struct object_call call = { .method = "GET", .action = "get" };

    return call_object(client, target, call, limits, err);
}

json_t *kube_discover(struct kube_client *client, const char *api_version,
                      const struct kube_limits *limits, struct error *err)
{
    const struct kube_resource root = { api_version, "" };
    struct object_call call = { .method = "GET", .action = "get", .on_collection = true };

    return call_object(client, &(struct kube_target){ .resource = &root }, call, limits, err);
}

bool kube_discovery_has(const json_t *list, const char *plural, const char *subresource)
{
    const json_t *resources = JSON_AT(list, "resources");
    AUTO_FREE char *name = subresource ? xasprintf("%s/%s", plural, subresource) : xstrdup(plural);

    for (size_t i = 0; i < json_array_size(resources); i++) {
        if (text_equal(JSON_TEXT_AT(json_array_get(resources, i), "name"), name))
            return true;
    }
    return false;
}

json_t *kube_create(struct kube_client *client, const struct kube_target *target,
                    const json_t *object, const struct kube_limits *limits, struct error *err)
{
    struct object_call call = { "POST", "create", JSON_TYPE, object, .on_collection = true };
    struct kube_target collection = *target;

    if (!target->subresource)
        collection.name = NULL;
    return call_object(client, &collection, call, limits, err);
}

json_t *kube_update(struct kube_client *client, const struct kube_target *target,
                    const json_t *object, const struct kube_limits *limits, struct error *err)
{
    struct object_call call = { "PUT", "update", JSON_TYPE, .body = object };

    return call_object(client, target, call, limits, err);
}

json_t *kube_merge_patch(struct kube_client *client, const struct kube_target *target,
                         const json_t *patch, const struct kube_limits *limits, struct error *err)
{
    struct object_call call = { "PATCH", "patch", "application/merge-patch+json", .body = patch };

    return call_object(client, target, call, limits, err);
}

json_t *kube_apply(struct kube_client *client, const struct kube_target *target,
                   const json_t *object, const struct kube_limits *limits, struct error *err)
{
    struct object_call call = { "PATCH", "apply", APPLY_TYPE, object, .applies = true };

    return call_object(client, target, call, limits, err);
}

int kube_delete(struct kube_client *client, const struct kube_target *target, const json_t *options,
                const struct kube_limits *limits, struct error *err)
{
    struct object_call call = { "DELETE", "delete", JSON_TYPE, .body = options };
    struct kube_target unread = *target;

    unread.fields[0] = kube_identity_fields;
    unread.fields[1] = NULL;
    json_auto_t *answer = call_object(client, &unread, call, limits, err);
    return answer || err->code == KUBE_UNREADABLE ? 0 : -1;
}

static int visit_item(const struct buffer *text, void *context, struct error *err)
{
    const struct list_request *list = context;
    json_auto_t *object = NULL;

    if (object_read_item(list->target, text, &object, err) < 0)
        return -1;
    return object ? list->visit(object, list->context, err) : 0;
}

static int feed_list(const char *bytes, size_t length, void *stream, struct error *err)
{
    return list_stream_feed(stream, bytes, length, err);
}

/* Returns the page without its items. */
static json_t *list_page(struct kube_client *client, const struct list_request *list,
                         const char *continuation, const struct kube_limits *limits,
                         struct error *err)
{
    struct list_stream stream = { .visit = visit_item, .context = (void *)list };
    AUTO_BUFFER struct buffer path = { 0 };
    AUTO_FREE char *page_size = xasprintf("%u", list->page_size ?: PAGE_SIZE);
    json_t *page = NULL;

    kube_path_append(&path, list->target);
    kube_path_add_parameter(&path, "limit", list->unpaged ? NULL : page_size);
    kube_path_add_parameter(&path, "continue", continuation);
    kube_path_add_parameter(&path, "resourceVersion", continuation[0] ? NULL : list->version);
    /* Version 0 says the same, but has the limit ignored. */
    if (list->target->may_lag && !list->version && !continuation[0]) {
        kube_path_add_parameter(&path, "resourceVersion", "1");
        kube_path_add_parameter(&path, "resourceVersionMatch", "NotOlderThan");
    }

    struct transport_request request = {
        .method = "GET",
        .path = path.data,
        .accept =
            list->target->metadata_only ? METADATA_TYPE("PartialObjectMetadataList") : JSON_TYPE,
        .sink = feed_list,
        .context = &stream,
    };
    apply_limits(client, &request, limits);
    enum transport_outcome outcome = send_with_retries(client, &request, err).outcome;
    if (list->outcome)
        *list->outcome = outcome;
    if (outcome == TRANSPORT_DONE)
        page = list_stream_finish(&stream, err);
    list_stream_release(&stream);
    return page;
}

char *kube_list_from(struct kube_client *client, const struct list_request *list,
                     const struct kube_limits *limits, struct error *err)
{
    AUTO_FREE char *continuation = xstrdup("");

    for (;;) {
        json_auto_t *page = list_page(client, list, continuation, limits, err);

        if (!page) {
            name_failure(err, "list", list->target);
            return NULL;
        }
        const char *next = JSON_TEXT_AT(page, "metadata", "continue");
        if (!next[0])
            return xstrdup(JSON_TEXT_AT(page, "metadata", "resourceVersion"));
        free(continuation);
        continuation = xstrdup(next);
    }
}

int kube_list(struct kube_client *client, const struct kube_target *target,
              kube_object_visitor *visit, void *context, const struct kube_limits *limits,
              struct error *err)
{
    struct list_request list = { .target = target, .visit = visit, .context = context };
    AUTO_FREE char *version = kube_list_from(client, &list, limits, err);

    return version ? 0 : -1;
}

int64_t kube_list_first(struct kube_client *client, const struct kube_target *target,
                        unsigned limit, kube_object_visitor *visit, void *context,
                        struct error *err)
{
    struct list_request list = { target, .page_size = limit, .visit = visit, .context = context };
    json_auto_t *page = list_page(client, &list, "", NULL, err);
    json_int_t remaining = json_integer_value(JSON_AT(page, "metadata", "remainingItemCount"));

    if (!page) {
        name_failure(err, "list", target);
        return -1;
    }
    if (!JSON_TEXT_AT(page, "metadata", "continue")[0])
        return 0;
    return remaining > 0 ? remaining : KUBE_UNCOUNTED;
}

static int visit_event(const struct buffer *text, void *context, struct error *err)
{
    const struct watch_request *watch = context;
    json_auto_t *event = object_read_event(watch->target, text, err);

    return event ? watch->visit(event, watch->context, err) : -1;
}

static int feed_watch(const char *bytes, size_t length, void *context, struct error *err)
{
    struct watch_stream *stream = context;

    return line_stream_feed(&stream->lines, bytes, length, err);
}

static void accept_watch(void *context)
{
    const struct watch_stream *stream = context;

    stream->watch->on_accepted(stream->watch->context);
}

struct transport_result kube_watch(struct kube_client *client, const struct watch_request *watch,
                                   struct error *err)
{
    struct watch_stream stream = { watch, { .visit = visit_event, .context = (void *)watch } };
    AUTO_BUFFER struct buffer path = { 0 };
    char timeout[16];

    snprintf(timeout, sizeof timeout, "%d", watch->timeout_seconds);
    kube_path_append(&path, watch->target);
    kube_path_add_parameter(&path, "watch", "true");
    kube_path_add_parameter(&path, "allowWatchBookmarks", "true");
    kube_path_add_parameter(&path, "resourceVersion", watch->version);
    kube_path_add_parameter(&path, "timeoutSeconds", timeout);

    struct transport_request request = {
        .method = "GET",
        .path = path.data,
        .accept = object_type(watch->target),
        .deadline_ms = clock_monotonic_ms() + watch->timeout_seconds * 1000LL + WATCH_GRACE_MS,
        .idle_ms = watch->idle_ms,
        .stop = watch->stop,
        .sink = feed_watch,
        .on_accepted = accept_watch,
        .context = &stream,
    };
    struct transport_result result = send_with_retries(client, &request, err);
    line_stream_release(&stream.lines);
    if (result.outcome != TRANSPORT_DONE)
        name_failure(err, "watch", watch->target);
    return result;
}
