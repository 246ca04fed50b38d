/* Lists and watches by the rules of client-go's reflector, unless somebody is in a hurry. */
#include <kubefpga/kube/informer.h>

#include "cache.h"
#include "collection.h"
#include "random.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>

#include <poll.h>
#include <stdatomic.h>
#include <sys/param.h>

#define MATCH_NOTHING "kubefpga.io/none,!kubefpga.io/none"

enum {
    FIRST_BACKOFF_MS = 800,
    MAX_BACKOFF_MS = 30000,
    BACKOFF_RESET_MS = 120000,
    HURRY_POLL_MS = 200,
    LIST_TIMEOUT_MS = 70000, /* the server gives up after a minute */
    MIN_WATCH_SECONDS = 300,
    SHORT_WATCH_MS = 1000,
    /* Once its version has passed a watch's start, the server sends a bookmark every minute. */
    DEFAULT_IDLE_SECONDS = 70,
    REPEAT_WARNING_MS = 600000,
};

enum next_step {
    STEP_WATCH,
    STEP_WATCH_LATER,
    STEP_LIST_LATER,
    STEP_LIST,
    STEP_CONFIRM,
};

struct kube_informer {
    struct kube_client *client;
    struct kube_informer_options options;
    struct cache cache;
    struct stop *stop;
    struct stop *synced;
    pthread_t thread;
    _Atomic int64_t heard_ms;

    pthread_mutex_t failure_lock;
    struct error failure; /* the latest, until a watch is accepted again */

    /* The thread's own: */
    char *version;
    int64_t idle_ms;
    int64_t backoff_ms;
    int64_t backoff_ended_ms;
    enum transport_outcome outcome; /* of the latest list or watch */
    int64_t expired_ms;             /* when a watch last did; 0 if none has since the last outage */
    bool met_outage;                /* since the last backoff */
    unsigned hurries_seen;          /* when that began */
    int64_t warned_ms;
    size_t events_in_watch;
};

static struct metric cache_age = {
    .name = "kubefpga_cache_age_seconds",
    .help = "Time since the API server last confirmed a cache. Below 75 while all is well.",
    .type = METRIC_GAUGE,
    .labels = { "resource" },
};

static struct metric cache_objects = {
    .name = "kubefpga_cache_objects",
    .help = "Objects in a cache.",
    .type = METRIC_GAUGE,
    .labels = { "resource" },
};

static const char *plural(const struct kube_informer *informer)
{
    return informer->options.target.resource->plural;
}

static void collect_metrics(void *context)
{
    struct kube_informer *informer = context;
    int64_t age_ms = clock_monotonic_ms() - informer->heard_ms;

    series_set(METRIC_SERIES(&cache_age, plural(informer)), (double)age_ms / 1000);
    series_set(METRIC_SERIES(&cache_objects, plural(informer)),
               (double)cache_count(&informer->cache));
}

/* Warns when the kind of trouble changes, and otherwise only now and then. */
static void note_failure(struct kube_informer *informer, const struct error *err)
{
    int64_t now = clock_monotonic_ms();

    if (stop_triggered(informer->stop))
        return;
    /* A server that takes a request and then fails it may be overloaded, and needs longer pauses.
     */
    informer->met_outage = informer->outcome == TRANSPORT_UNREACHABLE ||
                           (informer->outcome == TRANSPORT_REFUSED && kube_is_outage(err));
    if (informer->met_outage)
        informer->expired_ms = 0;
    LOCK_SCOPE(&informer->failure_lock);
    bool is_news = !informer->failure.text[0] || informer->failure.code != err->code ||
                   now - informer->warned_ms >= REPEAT_WARNING_MS;
    informer->failure = *err;
    if (is_news) {
        informer->warned_ms = now;
        log_warning("cannot follow the API server; retrying", LOG_ERROR(err));
    } else {
        log_debug("still cannot follow the API server", LOG_ERROR(err));
    }
}

static void on_watch_accepted(void *context)
{
    struct kube_informer *informer = context;

    LOCK_SCOPE(&informer->failure_lock);
    if (informer->failure.text[0])
        log_info("following the API server again", LOG_TEXT("resource", plural(informer)));
    informer->failure = (struct error){ 0 };
}

static void advance_version(struct kube_informer *informer, const char *version)
{
    free(informer->version);
    informer->version = xstrdup(version);
    informer->heard_ms = clock_monotonic_ms();
}

static int on_listed(json_t *object, void *context, struct error *err)
{
    struct kube_informer *informer = context;

    (void)err;
    cache_list_add(&informer->cache, object);
    return 0;
}

static int list_once(struct kube_informer *informer, const char *version, bool unpaged,
                     struct error *err)
{
    struct kube_limits limits = { LIST_TIMEOUT_MS, informer->stop };
    struct list_request request = {
        &informer->options.target,    version, unpaged, on_listed, .context = informer,
        .outcome = &informer->outcome
    };
    AUTO_FREE char *listed = kube_list_from(informer->client, &request, &limits, err);

    if (!listed) {
        cache_list_discard(&informer->cache);
        return -1;
    }
    advance_version(informer, listed);
    cache_list_commit(&informer->cache);
    return 0;
}

/* A proxy in front of the server can answer 404 to everything, so discovery must agree. */
static bool is_resource_gone(struct kube_informer *informer)
{
    const struct kube_resource *resource = informer->options.target.resource;
    const struct kube_limits limits = { .stop = informer->stop };
    struct error err = { 0 };
    json_auto_t *group = kube_discover(informer->client, resource->api_version, &limits, &err);

    if (group)
        return JSON_AT(group, "resources") && !kube_discovery_has(group, resource->plural, NULL);
    if (err.code != KUBE_NOT_FOUND)
        return false;

    json_auto_t *core = kube_discover(informer->client, kube_pods.api_version, &limits, &err);
    return kube_discovery_has(core, kube_pods.plural, NULL);
}

/* Objects go with their CRD, and no list will ever say so. */
static void handle_failure(struct kube_informer *informer, const struct error *err)
{
    note_failure(informer, err);
    if (err->code != KUBE_NOT_FOUND || cache_count(&informer->cache) == 0 ||
        !is_resource_gone(informer))
        return;
    log_warning("forgetting the objects of a deleted CRD", LOG_TEXT("resource", plural(informer)),
                LOG_NUMBER("objects", cache_count(&informer->cache)));
    cache_list_commit(&informer->cache);
}

static enum next_step list(struct kube_informer *informer)
{
    struct error err = { 0 };
    /* Asking for pages of a past version would bypass the server's own cache. */
    bool is_first = text_equal(informer->version, "0");
    int result = list_once(informer, informer->version, !is_first, &err);

    /* The version or a page's continuation has expired, or the server lacks so new a version. */
    if (result < 0 && (err.code == KUBE_GONE || err.code == KUBE_TIMEOUT))
        result = list_once(informer, NULL, true, &err);
    if (result < 0) {
        handle_failure(informer, &err);
        return STEP_LIST_LATER;
    }
    log_debug("listed", LOG_TEXT("resource", plural(informer)),
              LOG_NUMBER("objects", cache_count(&informer->cache)));
    stop_trigger(informer->synced);
    return STEP_WATCH;
}

static int ignore_object(json_t *object, void *context, struct error *err)
{
    (void)object, (void)context, (void)err;
    return 0;
}

/*
 * A watch is as silent when nothing changes as when it is dead. A list of no objects tells them
 * apart at little cost, since it has the version that the server has reached.
 */
static enum next_step confirm(struct kube_informer *informer)
{
    struct kube_target nothing = informer->options.target;
    struct list_request request = { &nothing, informer->version, true, .visit = ignore_object,
                                    .outcome = &informer->outcome };
    struct kube_limits limits = { informer->idle_ms, informer->stop };
    struct error err = { 0 };

    nothing.label_selector = MATCH_NOTHING;
    AUTO_FREE char *reached = kube_list_from(informer->client, &request, &limits, &err);
    if (reached && text_equal(reached, informer->version)) {
        informer->heard_ms = clock_monotonic_ms();
        return STEP_WATCH;
    }
    if (reached || err.code == KUBE_GONE || err.code == KUBE_TIMEOUT || err.code == KUBE_NOT_FOUND)
        return STEP_LIST;
    note_failure(informer, &err);
    return STEP_WATCH_LATER;
}

static int on_event(json_t *event, void *context, struct error *err)
{
    struct kube_informer *informer = context;
    const char *type = JSON_TEXT_AT(event, "type");
    json_t *object = JSON_AT(event, "object");
    const char *version = JSON_TEXT_AT(object, "metadata", "resourceVersion");

    if (text_equal(type, "ERROR"))
        return error_set_code(err, (int)json_integer_value(JSON_AT(object, "code")), "%s",
                              JSON_TEXT_AT(object, "message"));
    if (!version[0])
        return error_set(err, "an event has no resourceVersion");

    advance_version(informer, version);
    informer->events_in_watch++;
    if (text_equal(type, "ADDED") || text_equal(type, "MODIFIED"))
        cache_put(&informer->cache, object);
    else if (text_equal(type, "DELETED"))
        cache_remove(&informer->cache, object);
    return 0;
}

/* A server that has restarted knows no earlier version. One that keeps saying so is behind. */
static void note_expiry(struct kube_informer *informer)
{
    int64_t now = clock_monotonic_ms();

    informer->met_outage = !informer->expired_ms || now - informer->expired_ms >= BACKOFF_RESET_MS;
    informer->expired_ms = now;
}

static enum next_step watch(struct kube_informer *informer)
{
    struct watch_request request = {
        .target = &informer->options.target,
        .version = informer->version,
        .timeout_seconds = MIN_WATCH_SECONDS + (int)random_up_to(MIN_WATCH_SECONDS),
        .idle_ms = informer->idle_ms,
        .stop = informer->stop,
        .on_accepted = on_watch_accepted,
        .visit = on_event,
        .context = informer,
    };
    struct error err = { 0 };
    int64_t started = clock_monotonic_ms();

    informer->events_in_watch = 0;
    struct transport_result result = kube_watch(informer->client, &request, &err);
    bool was_futile =
        informer->events_in_watch == 0 && clock_monotonic_ms() - started < SHORT_WATCH_MS;

    /* It was closed, cut or silent. That it was accepted says nothing about the cache. */
    if (result.accepted && result.outcome != TRANSPORT_ABANDONED) {
        bool was_silent = result.outcome == TRANSPORT_TIMED_OUT ||
                          clock_monotonic_ms() - informer->heard_ms >= informer->idle_ms;

        if (was_futile)
            return STEP_LIST_LATER;
        return was_silent ? STEP_CONFIRM : STEP_WATCH;
    }
    if (err.code == KUBE_GONE) {
        log_debug("watch expired", LOG_ERROR(&err));
        note_expiry(informer);
        return STEP_LIST_LATER;
    }
    informer->outcome = result.outcome;
    handle_failure(informer, &err);
    if (result.outcome == TRANSPORT_UNREACHABLE || result.outcome == TRANSPORT_TIMED_OUT ||
        err.code == KUBE_TOO_MANY_REQUESTS)
        return STEP_WATCH_LATER;
    return STEP_LIST_LATER;
}

/* However many hurry, no pause is shorter than the first backoff. */
static void pause_unless_hurried(struct kube_informer *informer, int64_t pause_ms, unsigned hurries)
{
    int64_t end_ms = clock_monotonic_ms() + pause_ms;

    for (int64_t step_ms = FIRST_BACKOFF_MS; !stop_wait(informer->stop, step_ms);) {
        step_ms = MIN(end_ms - clock_monotonic_ms(), HURRY_POLL_MS);
        if (step_ms <= 0)
            return;
        if (transport_hurry(informer->client).begun != hurries) {
            log_debug("backoff cut short", LOG_TEXT("resource", plural(informer)));
            return;
        }
    }
}

static void back_off(struct kube_informer *informer)
{
    const struct hurry hurry = transport_hurry(informer->client);
    /* A server that answers with other errors still gets longer pauses from those who wait. */
    bool is_urgent =
        hurry.waiting > 0 && (informer->met_outage || hurry.begun != informer->hurries_seen);

    if (is_urgent || !informer->backoff_ms ||
        clock_monotonic_ms() - informer->backoff_ended_ms >= BACKOFF_RESET_MS)
        informer->backoff_ms = FIRST_BACKOFF_MS;
    else
        informer->backoff_ms = MIN(informer->backoff_ms * 2, MAX_BACKOFF_MS);

    log_debug("backing off", LOG_TEXT("resource", plural(informer)),
              LOG_NUMBER("at_least_ms", informer->backoff_ms));
    pause_unless_hurried(informer, informer->backoff_ms + random_up_to(informer->backoff_ms),
                         hurry.begun);
    informer->met_outage = false;
    informer->hurries_seen = hurry.begun;
    informer->backoff_ended_ms = clock_monotonic_ms();
}

static void *run(void *context)
{
    struct kube_informer *informer = context;
    enum next_step step = STEP_LIST;

    while (!stop_triggered(informer->stop)) {
        if (step == STEP_LIST) {
            step = list(informer);
        } else if (step == STEP_WATCH) {
            step = watch(informer);
        } else if (step == STEP_CONFIRM) {
            step = confirm(informer);
        } else {
            back_off(informer);
            step = step == STEP_WATCH_LATER ? STEP_WATCH : STEP_LIST;
        }
    }
    return NULL;
}

static int64_t watch_idle_ms(void)
{
    const char *setting = getenv("KUBEFPGA_WATCH_IDLE_SECONDS");
    char *end = NULL;

    if (!setting)
        return DEFAULT_IDLE_SECONDS * 1000LL;
    long seconds = strtol(setting, &end, 10);
    if (*end || seconds < 1 || seconds > MIN_WATCH_SECONDS) {
        log_warning("ignoring KUBEFPGA_WATCH_IDLE_SECONDS, which is not from 1 to 300",
                    LOG_TEXT("value", setting));
        seconds = DEFAULT_IDLE_SECONDS;
    }
    return seconds * 1000LL;
}

static char *copy_optional(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

static void *keep_object(json_t *object, void *context)
{
    (void)context;
    return json_incref(object);
}

static void drop_object(void *object)
{
    json_decref(object);
}

struct kube_informer *kube_informer_start(struct kube_client *client,
                                          const struct kube_informer_options *options)
{
    struct kube_informer *informer = xcalloc(1, sizeof *informer);

    informer->client = client;
    informer->options = *options;
    informer->options.compact = options->compact ?: keep_object;
    informer->options.free_item = options->free_item ?: drop_object;
    informer->options.target = (struct kube_target){
        .resource = options->target.resource,
        .namespace = copy_optional(options->target.namespace),
        .label_selector = copy_optional(options->target.label_selector),
        .field_selector = copy_optional(options->target.field_selector),
        .metadata_only = options->target.metadata_only,
        .fields = { options->target.fields[0], options->target.fields[1] },
        .keeps_unreadable = options->target.keeps_unreadable,
    };
    cache_init(&informer->cache, &informer->options);
    pthread_mutex_init(&informer->failure_lock, NULL);
    informer->stop = stop_new();
    informer->synced = stop_new();
    informer->idle_ms = watch_idle_ms();
    advance_version(informer, "0");
    metrics_add_collector(collect_metrics, informer);
    informer->thread = xthread_start(plural(informer), run, informer);
    return informer;
}

void kube_informer_stop(struct kube_informer *informer)
{
    if (!informer)
        return;
    stop_trigger(informer->stop);
    pthread_join(informer->thread, NULL);
    metrics_remove_collector(collect_metrics, informer);
    cache_release(&informer->cache);
    pthread_mutex_destroy(&informer->failure_lock);
    stop_free(informer->stop);
    stop_free(informer->synced);
    free((char *)informer->options.target.namespace);
    free((char *)informer->options.target.label_selector);
    free((char *)informer->options.target.field_selector);
    free(informer->version);
    free(informer);
}

int kube_informer_ready(struct kube_informer *informer, struct error *why_not)
{
    if (stop_triggered(informer->synced))
        return 0;
    LOCK_SCOPE(&informer->failure_lock);
    if (!informer->failure.text[0])
        return error_set(why_not, "waiting for the list of %s", plural(informer));
    *why_not = informer->failure;
    if (why_not->code == KUBE_NOT_FOUND)
        return error_wrap(why_not, "the CRD for %s is not installed", plural(informer));
    return -1;
}

bool kube_informer_wait(struct kube_informer *informer, const struct stop *stop)
{
    struct pollfd events[] = {
        { .fd = stop_fd(informer->synced), .events = POLLIN },
        { .fd = stop_fd(stop), .events = POLLIN },
    };

    while (poll(events, ARRAY_SIZE(events), -1) < 0)
        continue; /* a signal came */
    return stop_triggered(informer->synced);
}

struct kube_cached *kube_informer_get(struct kube_informer *informer, const char *key)
{
    return cache_get(&informer->cache, key);
}

struct kube_items kube_informer_list(struct kube_informer *informer)
{
    return cache_items(&informer->cache);
}

struct kube_items kube_informer_find(struct kube_informer *informer, const char *index,
                                     const char *value)
{
    return cache_find(&informer->cache, index, value);
}
