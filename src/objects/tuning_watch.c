/*
 * Memory follows the namespaces' shares, not what their members write. The informer keeps outlines,
 * and one that has a place in the catalog without its entries is fetched again.
 */
#include <kubefpga/objects/tuning_watch.h>

#include <kubefpga/base/map.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kube/queue.h>
#include <kubefpga/objects/condition.h>

struct tuning_watch {
    struct kube_client *client;
    struct tuning_catalog *catalog;
    void (*changed)(void *context);
    void *context;
    struct kube_informer *informer;
    struct kube_queue *fetches; /* of namespaces */
    struct stop *stop;
    _Atomic bool was_refused;

    /* A list is read whole before any of it reaches the catalog. Only for the informer's thread. */
    struct map parsed_shares; /* namespace to struct tuning_share */

    pthread_mutex_t lock; /* so that a fetched object never replaces a newer one */
};

const struct kube_resource kube_kernel_tunings = { TUNING_API_VERSION, "kerneltunings" };

static bool may_parse(struct tuning_watch *watch, const char *namespace,
                      const struct tuning *outline)
{
    struct tuning_share *share = map_get(&watch->parsed_shares, namespace);

    if (!share) {
        share = xcalloc(1, sizeof *share);
        map_put(&watch->parsed_shares, namespace, share);
    }
    return tuning_share_take(share, outline);
}

static void *compact(json_t *object, void *watch)
{
    const json_t *condition =
        condition_find(JSON_AT(object, "status", "conditions"), TUNING_CONDITION);
    struct watched_tuning *watched = xmalloc(sizeof *watched);

    *watched = (struct watched_tuning){
        .outline = tuning_outline_from_json(object),
        .generation = json_integer_value(JSON_AT(object, "metadata", "generation")),
        .observed_generation = json_integer_value(JSON_AT(condition, "observedGeneration")),
        .accepted = text_equal(JSON_TEXT_AT(condition, "status"), "True"),
        .message = xstrdup(JSON_TEXT_AT(condition, "message")),
    };
    TEXT_COPY(watched->since.text, JSON_TEXT_AT(condition, "lastTransitionTime"));
    if (may_parse(watch, JSON_TEXT_AT(object, "metadata", "namespace"), watched->outline))
        watched->parsed = tuning_from_json(object, NULL);
    return watched;
}

static void free_item(void *item)
{
    struct watched_tuning *watched = item;

    tuning_release(watched->outline);
    tuning_release(watched->parsed);
    free(watched->message);
    free(watched);
}

static void on_change(const char *key, const void *before, const void *after, void *context)
{
    struct tuning_watch *watch = context;
    struct watched_tuning *watched = (void *)(after ?: before);
    AUTO_FREE char *namespace = xstrndup(key, strcspn(key, "/"));

    map_clear(&watch->parsed_shares, free);
    pthread_mutex_lock(&watch->lock);
    if (!after)
        tuning_catalog_remove(watch->catalog, namespace, watched->outline->name);
    else if (watched->parsed)
        tuning_catalog_put(watch->catalog, namespace, STEAL(watched->parsed));
    else
        tuning_catalog_put(watch->catalog, namespace, tuning_retain(watched->outline));
    pthread_mutex_unlock(&watch->lock);
    kube_queue_add(watch->fetches, namespace);
    if (watch->changed)
        watch->changed(watch->context);
}

/* Takes over the tuning. False where the informer has another version. */
static bool put_if_current(struct tuning_watch *watch, const char *namespace, const char *version,
                           struct tuning *tuning)
{
    AUTO_BUFFER struct buffer key = { 0 };
    LOCK_SCOPE(&watch->lock);

    buffer_printf(&key, "%s/%s", namespace, tuning->name);

    AUTO(kube_cached_release)
    struct kube_cached *cached = kube_informer_get(watch->informer, key.data);
    if (!cached || !text_equal(cached->version, version)) {
        tuning_release(tuning);
        return false;
    }
    tuning_catalog_put(watch->catalog, namespace, tuning);
    return true;
}

/* One object at a time, so that namespaces take turns. A newer version queues it again. */
static int fetch_missing(const char *namespace, void *context, struct error *err)
{
    struct tuning_watch *watch = context;
    AUTO(tuning_release) struct tuning *missing = tuning_catalog_missing(watch->catalog, namespace);

    if (!missing)
        return 0;

    const struct kube_target target = { &kube_kernel_tunings, namespace, .name = missing->name };
    json_auto_t *object =
        kube_get(watch->client, &target, &(struct kube_limits){ .stop = watch->stop }, err);
    if (!object)
        return err->code == KUBE_NOT_FOUND ? 0 : -1;
    if (!put_if_current(watch, namespace, JSON_TEXT_AT(object, "metadata", "resourceVersion"),
                        tuning_from_json(object, NULL)))
        return 0;
    kube_queue_add(watch->fetches, namespace);
    if (watch->changed)
        watch->changed(watch->context);
    return 0;
}

struct tuning_watch *tuning_watch_start(struct kube_client *client, struct tuning_catalog *catalog,
                                        void (*changed)(void *context), void *context)
{
    struct tuning_watch *watch = xmalloc(sizeof *watch);
    const struct kube_informer_options options = {
        .target = { &kube_kernel_tunings, .fields = { kube_spec_and_status_fields } },
        .compact = compact,
        .free_item = free_item,
        .changed = on_change,
        .context = watch,
    };

    *watch = (struct tuning_watch){
        .client = client,
        .catalog = catalog,
        .changed = changed,
        .context = context,
        .fetches = kube_queue_new("tuning-fetches"),
        .stop = stop_new(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    watch->informer = kube_informer_start(client, &options);
    kube_queue_start(watch->fetches, 1, fetch_missing, watch);
    return watch;
}

void tuning_watch_stop(struct tuning_watch *watch)
{
    if (!watch)
        return;
    stop_trigger(watch->stop);
    kube_queue_stop(watch->fetches);
    kube_informer_stop(watch->informer);
    kube_queue_free(watch->fetches);
    map_clear(&watch->parsed_shares, free);
    pthread_mutex_destroy(&watch->lock);
    stop_free(watch->stop);
    free(watch);
}

struct kube_items tuning_watch_list(struct tuning_watch *watch)
{
    return kube_informer_list(watch->informer);
}

int tuning_watch_ready(struct tuning_watch *watch, struct error *why_not)
{
    if (watch->was_refused || kube_informer_ready(watch->informer, why_not) == 0)
        return 0;
    if (why_not->code != KUBE_NOT_FOUND && why_not->code != KUBE_FORBIDDEN)
        return -1;
    watch->was_refused = true;
    return 0;
}
