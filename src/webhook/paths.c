/*
 * Every replica serves the paths that the configuration names, and each of them a little longer,
 * for API servers that are late to see a change. Of those who race to write a new one, one wins.
 */
#include <kubefpga/webhook/paths.h>

#include "configuration.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kube/informer.h>
#include <kubefpga/kube/queue.h>

#include <gnutls/gnutls.h>

#define WORK_KEY "paths"
#define IN_USE INT64_MAX

enum {
    MAX_SECRETS = 32,
    NAME_SIZE = 254,
    CHECK_INTERVAL_MS = 10000,
    WRITE_TIMEOUT_MS = 5000,
};

struct secret {
    char configuration[NAME_SIZE];      /* which has or had it */
    char path[CONFIGURATION_PATH_SIZE]; /* padded with zeros */
    int64_t until_ms;
};

struct paths {
    struct kube_client *client;
    struct paths_options options;
    struct kube_informer **configurations;
    struct kube_informer *older_replicas; /* may be NULL */
    struct kube_queue *queue;
    struct stop *stop;

    pthread_mutex_t lock; /* for the rest. Times are wall-clock milliseconds */
    struct secret secrets[MAX_SECRETS];
    bool lacks_private;
    bool has_older_replicas;
    int64_t open_until_ms;
    struct error not_ready; /* empty when ready */
};

static int64_t wall_ms(void)
{
    return clock_wall_us() / 1000;
}

static void retire(int64_t *until_ms)
{
    if (*until_ms == IN_USE)
        *until_ms = wall_ms() + CONFIGURATION_SETTLE_MS;
}

static void use_secret(struct paths *paths, const char *configuration, const char *path)
{
    struct secret *slot = &paths->secrets[0];

    for (size_t i = 0; i < MAX_SECRETS && !text_equal(slot->path, path); i++) {
        struct secret *each = &paths->secrets[i];

        if (text_equal(each->path, path) || each->until_ms < slot->until_ms)
            slot = each;
    }
    *slot = (struct secret){ .until_ms = IN_USE };
    TEXT_COPY(slot->configuration, configuration);
    TEXT_COPY(slot->path, path);
}

/* An older replica fails a private call, and the call to /pods that follows may come here. */
static void open_or_close(struct paths *paths)
{
    bool is_needed = paths->lacks_private || paths->has_older_replicas;

    if (is_needed == (paths->open_until_ms == IN_USE))
        return;
    log_info(is_needed ? "answering anybody on /pods" : "closing /pods");
    if (is_needed)
        paths->open_until_ms = IN_USE;
    else
        retire(&paths->open_until_ms);
}

/* Not left to the queue, which could miss a path that was in use for a moment. */
static void on_configuration(const char *key, const void *before, const void *after, void *context)
{
    struct paths *paths = context;
    const json_t *webhooks = JSON_AT(after, "webhooks");

    (void)before;
    kube_queue_add(paths->queue, WORK_KEY);

    LOCK_SCOPE(&paths->lock);
    for (size_t i = 0; i < MAX_SECRETS; i++) {
        if (text_equal(paths->secrets[i].configuration, key))
            retire(&paths->secrets[i].until_ms);
    }
    for (size_t i = 0; i < json_array_size(webhooks); i++) {
        const char *path = configuration_secret_path(json_array_get(webhooks, i));

        if (path)
            use_secret(paths, key, path);
    }
    if (text_equal(key, paths->options.configurations[0])) {
        paths->lacks_private = after && !configuration_has_private(after);
        open_or_close(paths);
    }
}

static void on_older_replica(const char *key, const void *before, const void *after, void *context)
{
    const struct paths *paths = context;

    (void)key, (void)before, (void)after;
    kube_queue_add(paths->queue, WORK_KEY);
}

static void look_for_older_replicas(struct paths *paths)
{
    AUTO_ITEMS struct kube_items pods = kube_informer_list(paths->older_replicas);
    struct timestamp now = clock_format_seconds(clock_wall_us());
    bool found = false;

    /* A pod on a dead node stays past the time of its deletion, and must not keep /pods open. */
    for (size_t i = 0; i < pods.count; i++) {
        const char *end = JSON_TEXT_AT(pods.items[i], "metadata", "deletionTimestamp");

        found |= !end[0] || strcmp(end, now.text) > 0;
    }
    LOCK_SCOPE(&paths->lock);
    paths->has_older_replicas = found;
    open_or_close(paths);
}

static int renew_paths(struct paths *paths, const struct kube_cached *cached, struct error *err)
{
    const struct kube_target target = { &kube_webhook_configurations, .name = cached->key };
    const struct kube_limits limits = { WRITE_TIMEOUT_MS, paths->stop };
    json_auto_t *wanted = json_deep_copy(cached->item);

    configuration_renew_paths(wanted);
    if (json_equal(wanted, cached->item))
        return 0;

    json_auto_t *written = kube_update(paths->client, &target, wanted, &limits, err);
    if (!written)
        return -1;
    log_info("wrote a new secret path", LOG_TEXT("configuration", target.name));
    return 0;
}

/* While the first configuration is missing nobody calls, and a replica that was ready stays so. */
static int keep_configurations(struct paths *paths, struct error *err)
{
    struct error lack = { 0 };
    int result = 0;

    for (size_t i = 0; i < paths->options.configuration_count; i++) {
        AUTO(kube_cached_release)
        struct kube_cached *cached =
            kube_informer_get(paths->configurations[i], paths->options.configurations[i]);

        if (!cached && i == 0)
            return 0;
        if (!cached)
            continue;
        result |= renew_paths(paths, cached, err);
        configuration_check_private(cached->item, &lack);
    }
    LOCK_SCOPE(&paths->lock);
    paths->not_ready = lack.text[0] && result < 0 ? *err : lack;
    return result;
}

static int reconcile(const char *key, void *context, struct error *err)
{
    struct paths *paths = context;

    for (size_t i = 0; i < paths->options.configuration_count; i++) {
        if (!kube_informer_wait(paths->configurations[i], paths->stop))
            return 0;
    }
    if (paths->older_replicas) {
        if (!kube_informer_wait(paths->older_replicas, paths->stop))
            return 0;
        look_for_older_replicas(paths);
    }
    kube_queue_add_after(paths->queue, key, CHECK_INTERVAL_MS);
    return keep_configurations(paths, err) < 0 && !stop_triggered(paths->stop) ? -1 : 0;
}

static struct kube_informer *watch_configuration(struct paths *paths, const char *name)
{
    AUTO_FREE char *by_name = xasprintf("metadata.name=%s", name);
    const struct kube_informer_options options = {
        .target = { &kube_webhook_configurations, .field_selector = by_name },
        .changed = on_configuration,
        .context = paths,
    };

    return kube_informer_start(paths->client, &options);
}

struct paths *paths_start(const struct paths_options *options, struct kube_client *client)
{
    struct paths *paths = xcalloc(1, sizeof *paths);
    const struct kube_informer_options older_replicas = {
        .target = { &kube_pods, .namespace = options->namespace, .metadata_only = true,
                    .label_selector = options->older_replicas,
                    .field_selector = "status.phase=Running" },
        .changed = on_older_replica,
        .context = paths,
    };

    paths->client = client;
    paths->options = *options;
    paths->stop = stop_new();
    paths->queue = kube_queue_new("paths");
    pthread_mutex_init(&paths->lock, NULL);
    error_set(&paths->not_ready, "there is no MutatingWebhookConfiguration %s",
              options->configurations[0]);
    paths->configurations = xcalloc(options->configuration_count, sizeof(struct kube_informer *));
    for (size_t i = 0; i < options->configuration_count; i++)
        paths->configurations[i] = watch_configuration(paths, options->configurations[i]);
    if (options->older_replicas)
        paths->older_replicas = kube_informer_start(client, &older_replicas);
    kube_queue_add(paths->queue, WORK_KEY);
    kube_queue_start(paths->queue, 1, reconcile, paths);
    return paths;
}

void paths_stop(struct paths *paths)
{
    if (!paths)
        return;
    stop_trigger(paths->stop);
    kube_queue_stop(paths->queue);
    for (size_t i = 0; i < paths->options.configuration_count; i++)
        kube_informer_stop(paths->configurations[i]);
    free(paths->configurations);
    kube_informer_stop(paths->older_replicas);
    kube_queue_free(paths->queue);
    pthread_mutex_destroy(&paths->lock);
    stop_free(paths->stop);
    free(paths);
}

int paths_ready(struct paths *paths, struct error *why_not)
{
    for (size_t i = 0; i < paths->options.configuration_count; i++) {
        if (kube_informer_ready(paths->configurations[i], why_not) < 0)
            return -1;
    }
    if (paths->older_replicas && kube_informer_ready(paths->older_replicas, why_not) < 0)
        return -1;

    LOCK_SCOPE(&paths->lock);
    if (!paths->not_ready.text[0])
        return 0;
    *why_not = paths->not_ready;
    return -1;
}

static bool is_served(int64_t until_ms)
{
    return until_ms == IN_USE || until_ms > wall_ms();
}

static bool is_secret(const struct paths *paths, const char *path)
{
    char padded[CONFIGURATION_PATH_SIZE] = { 0 };

    TEXT_COPY(padded, path);
    for (size_t i = 0; i < MAX_SECRETS; i++) {
        const struct secret *secret = &paths->secrets[i];

        /* This comparison takes the same time however much of a guess is right. */
        if (is_served(secret->until_ms) && gnutls_memcmp(secret->path, padded, sizeof padded) == 0)
            return true;
    }
    return false;
}

enum path_verdict paths_judge(struct paths *paths, const char *path)
{
    bool is_open_path = text_equal(path, CONFIGURATION_OPEN_PATH);

    if (!paths)
        return is_open_path ? PATH_OPEN : PATH_NONE;
    if (!is_open_path && !configuration_is_secret_path(path))
        return PATH_NONE;

    LOCK_SCOPE(&paths->lock);
    if (is_open_path)
        return is_served(paths->open_until_ms) ? PATH_OPEN : PATH_CLOSED;
    return is_secret(paths, path) ? PATH_SECRET : PATH_UNKNOWN;
}
