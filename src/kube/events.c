#include <kubefpga/kube/events.h>

#include "random.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/queue.h>

enum {
    MAX_RECORDS = 512,
    MAX_MESSAGE_BYTES = 1024,
    MAX_NAME_PREFIX = 200,
    WRITE_TIMEOUT_MS = 10000,
    WRITE_INTERVAL_MS = 20, /* so that a storm of repeats costs few writes */
    FIRST_RETRY_MS = 1000,
    MAX_RETRY_MS = 10000,
    MAX_ATTEMPTS = 12,
    FLUSH_MS = 2000,
};

/* One Event and its repeats. It is on one of the two lists, unless it is being written. */
struct record {
    TAILQ_ENTRY(record) link;
    char *key;
    char *name;
    int64_t first_us;
    /* NULL once it is settled, since it is large. Until then only the writing thread touches it. */
    json_t *event;
    bool exists; /* the writing thread's */
    int64_t count;
    int64_t last_us;
};

TAILQ_HEAD(record_list, record);

struct kube_events {
    struct kube_client *client;
    const char *component;
    const char *host;
    struct stop *stop;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct map records;
    struct record_list waiting;
    struct record_list settled; /* remembered for repeats; the oldest first */
    bool stopping;
    bool drained;
};

static const struct kube_resource event_resource = { "v1", "events" };

static struct metric dropped = {
    .name = "kubefpga_events_dropped_total",
    .help = "Events that could not be written.",
    .type = METRIC_COUNTER,
};

static void record_free(void *pointer)
{
    struct record *record = pointer;

    json_decref(record->event);
    free(record->key);
    free(record->name);
    free(record);
}

static char *event_name(const char *subject_name)
{
    size_t length = strnlen(subject_name, MAX_NAME_PREFIX);

    while (length > 0 && strchr(".-", subject_name[length - 1]))
        length--;
    return xasprintf("%.*s.%016" PRIx64, (int)length, subject_name, random_bits());
}

static json_t *make_event(const struct kube_events *events, const struct record *record,
                          const struct kube_subject *subject, enum kube_event_type type,
                          const char *reason, const char *message)
{
    const char *namespace = subject->namespace && subject->namespace[0] ? subject->namespace : NULL;
    json_t *about = json_pack("{s:s, s:s, s:s*, s:s, s:s*}", "apiVersion", subject->api_version,
                              "kind", subject->kind, "namespace", namespace, "name", subject->name,
                              "uid", subject->uid);
    json_t *metadata = json_pack("{s:s, s:s}", "name", record->name, "namespace",
                                 namespace ? namespace : "default");
    json_t *source = json_pack("{s:s, s:s*}", "component", events->component, "host", events->host);

    return json_pack("{s:s, s:s, s:o, s:o, s:s, s:s, s:o, s:o, s:s, s:s*, s:s}", "apiVersion", "v1",
                     "kind", "Event", "metadata", metadata, "involvedObject", about, "type",
                     type == KUBE_EVENT_WARNING ? "Warning" : "Normal", "reason", reason, "message",
                     json_string_lossy(message), "source", source, "reportingComponent",
                     events->component, "reportingInstance", events->host, "firstTimestamp",
                     clock_format_seconds(record->first_us).text);
}

static bool make_room(struct kube_events *events)
{
    struct record *oldest = TAILQ_FIRST(&events->settled);

    if (events->records.count < MAX_RECORDS)
        return true;
    if (!oldest)
        return false;
    TAILQ_REMOVE(&events->settled, oldest, link);
    record_free(map_remove(&events->records, oldest->key));
    return true;
}

void kube_events_record(struct kube_events *events, const struct kube_subject *subject,
                        enum kube_event_type type, const char *reason, const char *format, ...)
{
    char whole[2 * MAX_MESSAGE_BYTES], message[MAX_MESSAGE_BYTES];
    va_list args;

    va_start(args, format);
    vsnprintf(whole, sizeof whole, format, args);
    va_end(args);
    TEXT_COPY(message, whole);

    AUTO_FREE char *key = xasprintf("%s/%s/%s/%s/%d/%s/%s", subject->kind, subject->namespace ?: "",
                                    subject->name, subject->uid ?: "", (int)type, reason, message);
    LOCK_SCOPE(&events->lock);
    struct record *record = map_get(&events->records, key);

    if (!record) {
        record = xcalloc(1, sizeof *record);
        record->key = STEAL(key);
        record->name = event_name(subject->name);
        record->first_us = clock_wall_us();
        record->event = make_event(events, record, subject, type, reason, message);
        if (!record->event || !make_room(events)) {
            series_add(metric_series(&dropped, NULL), 1);
            record_free(record);
            return;
        }
        map_put(&events->records, record->key, record);
        TAILQ_INSERT_TAIL(&events->waiting, record, link);
    } else if (!record->event) {
        record->event = make_event(events, record, subject, type, reason, message);
        TAILQ_REMOVE(&events->settled, record, link);
        TAILQ_INSERT_TAIL(&events->waiting, record, link);
    }
    record->count++;
    record->last_us = clock_wall_us();
    pthread_cond_broadcast(&events->changed);
}

static int write_once(struct kube_events *events, struct record *record, json_t *tally,
                      struct error *err)
{
    struct kube_limits limits = { WRITE_TIMEOUT_MS, events->stop };
    struct kube_target target = {
        .resource = &event_resource,
        .namespace = JSON_TEXT_AT(record->event, "metadata", "namespace"),
        .name = JSON_TEXT_AT(record->event, "metadata", "name"),
        .fields = { kube_identity_fields },
    };
    json_auto_t *written = NULL;

    if (record->exists) {
        written = kube_merge_patch(events->client, &target, tally, &limits, err);
        /* Events expire, after an hour by default. */
        if (written || err->code != KUBE_NOT_FOUND)
            return written ? 0 : -1;
    }
    json_object_update(record->event, tally);
    written = kube_create(events->client, &target, record->event, &limits, err);
    /* A conflict means that an earlier attempt arrived, and only its answer was lost. */
    record->exists = written || err->code == KUBE_CONFLICT;
    return written ? 0 : -1;
}

static bool is_worth_retrying(int status)
{
    return status == 0 || status == KUBE_CONFLICT || status == KUBE_TOO_MANY_REQUESTS ||
           status >= KUBE_SERVER_ERROR;
}

static void write_record(struct kube_events *events, struct record *record, json_t *tally)
{
    struct error err = { 0 };

    for (int attempt = 1; write_once(events, record, tally, &err) < 0; attempt++) {
        if (!is_worth_retrying(err.code) || attempt == MAX_ATTEMPTS ||
            stop_wait(events->stop, MIN((int64_t)FIRST_RETRY_MS * attempt, MAX_RETRY_MS))) {
            series_add(metric_series(&dropped, NULL), 1);
            log_warning("dropped an Event",
                        LOG_TEXT("reason", JSON_TEXT_AT(record->event, "reason")), LOG_ERROR(&err));
            return;
        }
    }
}

/* Holds the lock but for the write itself. */
static void send_first_waiting(struct kube_events *events)
{
    struct record *record = TAILQ_FIRST(&events->waiting);
    int64_t count = record->count;
    json_auto_t *tally = json_pack("{s:I, s:s}", "count", (json_int_t)count, "lastTimestamp",
                                   clock_format_seconds(record->last_us).text);

    TAILQ_REMOVE(&events->waiting, record, link);
    pthread_mutex_unlock(&events->lock);
    write_record(events, record, tally);
    stop_wait(events->stop, WRITE_INTERVAL_MS);
    pthread_mutex_lock(&events->lock);

    if (record->count == count)
        json_decref(STEAL(record->event));

    struct record_list *list = record->event ? &events->waiting : &events->settled;
    TAILQ_INSERT_TAIL(list, record, link);
}

static void *run(void *context)
{
    struct kube_events *events = context;

    LOCK_SCOPE(&events->lock);
    while (!stop_triggered(events->stop)) {
        if (!TAILQ_EMPTY(&events->waiting))
            send_first_waiting(events);
        else if (events->stopping)
            break;
        else
            pthread_cond_wait(&events->changed, &events->lock);
    }
    events->drained = true;
    pthread_cond_broadcast(&events->changed);
    return NULL;
}

struct kube_events *kube_events_start(struct kube_client *client, const char *component,
                                      const char *host)
{
    struct kube_events *events = xcalloc(1, sizeof *events);

    events->client = client;
    events->component = component;
    events->host = host;
    events->stop = stop_new();
    pthread_mutex_init(&events->lock, NULL);
    pthread_cond_init(&events->changed, NULL);
    TAILQ_INIT(&events->waiting);
    TAILQ_INIT(&events->settled);
    series_add(metric_series(&dropped, NULL), 0);
    events->thread = xthread_start("events", run, events);
    return events;
}

static void flush(struct kube_events *events)
{
    int64_t deadline = clock_monotonic_ms() + FLUSH_MS;

    LOCK_SCOPE(&events->lock);
    events->stopping = true;
    pthread_cond_broadcast(&events->changed);
    while (!events->drained) {
        if (!clock_wait_until(&events->changed, &events->lock, deadline))
            break;
    }
}

void kube_events_stop(struct kube_events *events)
{
    if (!events)
        return;
    flush(events);
    stop_trigger(events->stop);
    pthread_join(events->thread, NULL);

    map_clear(&events->records, record_free);
    pthread_cond_destroy(&events->changed);
    pthread_mutex_destroy(&events->lock);
    stop_free(events->stop);
    free(events);
}
