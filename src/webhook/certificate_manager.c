/*
 * Every replica does the same, with no leader: writes carry a resourceVersion, so of those who race
 * one wins and the others adopt what it wrote. A new CA goes first into the Secret, then into the
 * caBundle, and signs what is served only once every API server has had time to see it there.
 */
#include "certificate_manager.h"

#include "certificate_objects.h"
#include "configuration.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kube/informer.h>
#include <kubefpga/kube/queue.h>

#include <sys/param.h>

#define WORK_KEY "certificate"

enum {
    SERVICE_NAMES = 3,
    MAX_CHECK_INTERVAL_MS = 10000,
    USERS_CA_NOTICE_SECONDS = 30 * 86400,
    WRITE_TIMEOUT_MS = 5000,
};

struct watched_object {
    struct kube_target target;
    char *key;
    struct kube_informer *informer;
};

struct certificate_manager {
    struct certificate_options options;
    struct kube_client *client;
    char **hosts;
    size_t host_count;
    struct kube_queue *queue;
    struct stop *stop;
    struct kube_limits limits;
    struct watched_object secret;
    struct watched_object *configurations;

    /* The worker's own. Times are wall-clock milliseconds, as certificates go by that clock. */
    struct pki_pair *current; /* the CA that the Secret last held */
    int64_t published_ms;     /* since when the caBundle has had it; 0 while it has not */
    bool expiry_noticed;      /* of the current CA, where that is the user's */
    struct pki_pair *issuer;  /* the CA of what is served */
    int64_t renew_ms;

    pthread_mutex_t lock;
    struct error not_ready; /* empty when ready */
};

static struct metric ca_expiry_time = {
    .name = "kubefpga_ca_expiry_timestamp_seconds",
    .help = "When the webhook's own CA expires, in Unix time.",
    .type = METRIC_GAUGE,
};

static int64_t wall_ms(void)
{
    return clock_wall_us() / 1000;
}

/* Certificates count in whole seconds. Rounding up keeps a short lifetime whole. */
static int64_t expiry_after(int64_t now_ms, int64_t lifetime_ms)
{
    return (now_ms + lifetime_ms + 999) / 1000;
}

static bool same_authority(const struct pki_pair *a, const struct pki_pair *b)
{
    return a && b && text_equal(a->certificate, b->certificate);
}

static bool is_unexpired(const struct pki_pair *authority)
{
    return authority && authority->expires * 1000 > wall_ms();
}

static struct ca_bundles bundles_of(const struct certificate_manager *manager,
                                    const json_t *configuration)
{
    return (struct ca_bundles){ configuration, (const char *const *)manager->hosts,
                                manager->host_count };
}

static void adopt(struct certificate_manager *manager, const struct pki_pair *authority)
{
    if (same_authority(manager->current, authority))
        return;
    pki_pair_free(manager->current);
    manager->current = pki_pair_copy(authority);
    manager->published_ms = 0;
    manager->expiry_noticed = false;
    series_set(metric_series(&ca_expiry_time, NULL), (double)authority->expires);
}

static int write_new_authority(struct certificate_manager *manager, const json_t *secret,
                               struct error *err)
{
    const struct kube_target *target = &manager->secret.target;
    int64_t now = wall_ms();
    AUTO(pki_pair_free)
    struct pki_pair *fresh =
        pki_authority_new(now / 1000, expiry_after(now, manager->options.ca_lifetime_ms), err);

    if (!fresh)
        return -1;
    json_auto_t *wanted = ca_secret_with(secret, target->name, fresh);
    json_auto_t *written =
        secret ? kube_update(manager->client, target, wanted, &manager->limits, err)
               : kube_create(manager->client, target, wanted, &manager->limits, err);
    if (!written)
        return -1;
    log_info("made a new CA", LOG_TEXT("secret", manager->secret.key),
             LOG_TEXT("expires", clock_format_seconds(fresh->expires * 1000000).text));
    return 0;
}

/* Only its owner can renew it, so all that is done here is to say when that is due. */
static int watch_users_authority(struct certificate_manager *manager,
                                 const struct pki_pair *authority, struct error *err)
{
    struct timestamp expires = clock_format_seconds(authority->expires * 1000000);

    if (!is_unexpired(authority))
        return error_set(err,
                         "your CA in Secret %s expired at %s: renew it, or remove ca.crt and "
                         "ca.key to have one made",
                         manager->secret.key, expires.text);
    if (!manager->expiry_noticed &&
        authority->expires - wall_ms() / 1000 < USERS_CA_NOTICE_SECONDS) {
        log_warning("your CA expires soon, and is yours to renew",
                    LOG_TEXT("secret", manager->secret.key), LOG_TEXT("expires", expires.text));
        manager->expiry_noticed = true;
    }
    return 0;
}

/* What is written here is adopted like any replica's write: when the watch shows it. */
static int keep_secret(struct certificate_manager *manager, struct error *err)
{
    AUTO(kube_cached_release)
    struct kube_cached *cached = kube_informer_get(manager->secret.informer, manager->secret.key);
    const json_t *secret = cached ? cached->item : NULL;
    struct error flaw = { 0 };
    AUTO(pki_pair_free) struct pki_pair *stored = ca_secret_read(secret, &flaw);

    /* What cannot be read may be the only copy of a user's key, or half of a change. */
    if (!stored && ca_secret_is_filled(secret))
        return error_set(err,
                         "Secret %s holds no usable CA (%s): mend it, or remove ca.crt and ca.key "
                         "to have one made",
                         manager->secret.key, flaw.text);
    if (is_unexpired(stored))
        adopt(manager, stored);
    if (stored && !stored->is_own)
        return watch_users_authority(manager, stored, err);
    if (stored && stored->expires * 1000 - wall_ms() > manager->options.ca_lifetime_ms / 3)
        return 0;
    return write_new_authority(manager, secret, err);
}

static int keep_bundles(struct certificate_manager *manager, const struct watched_object *watched,
                        struct error *err)
{
    const struct pki_pair *needed[] = { manager->issuer, manager->current };
    AUTO(kube_cached_release)
    struct kube_cached *cached = kube_informer_get(watched->informer, watched->key);

    if (!cached)
        return 0;
    json_auto_t *wanted = json_deep_copy(cached->item);
    const struct ca_bundles bundles = bundles_of(manager, wanted);

    for (size_t i = 0; i < ARRAY_SIZE(needed); i++) {
        if (is_unexpired(needed[i]))
            ca_bundles_add(&bundles, needed[i], wall_ms() / 1000);
    }
    if (!ca_bundles_exist(&bundles))
        return error_set(err, "no webhook of %s is called by the name of --service or --tls-host",
                         watched->key);
    if (json_equal(wanted, cached->item))
        return 0;

    const struct kube_target *target = &watched->target;
    json_auto_t *written = kube_update(manager->client, target, wanted, &manager->limits, err);
    if (!written)
        return -1;
    log_info("wrote the caBundle", LOG_TEXT("configuration", target->name));
    return 0;
}

static int serve_from(struct certificate_manager *manager, const struct pki_pair *authority,
                      struct error *err)
{
    int64_t now = wall_ms();
    AUTO(pki_pair_free)
    struct pki_pair *leaf =
        pki_issue(authority, (const char *const *)manager->hosts, manager->host_count, now / 1000,
                  expiry_after(now, manager->options.lifetime_ms), err);

    if (!leaf || served_certificate_set(leaf->certificate, leaf->key, err) < 0)
        return error_wrap(err, "issue a certificate");
    if (authority != manager->issuer) {
        pki_pair_free(manager->issuer);
        manager->issuer = pki_pair_copy(authority);
    }
    /* One that ends with its CA cannot be bettered until there is another CA. */
    manager->renew_ms =
        leaf->expires < authority->expires ? now + (leaf->expires * 1000 - now) * 2 / 3 : INT64_MAX;
    return 0;
}

/* Whether calls can succeed without the current CA, so that letting it settle loses nothing. */
static bool can_wait(const struct certificate_manager *manager, const struct ca_bundles *bundles)
{
    /* A replica that has just started stays unready, and leaves the calls to older ones. */
    if (!manager->issuer)
        return ca_bundles_contain_other(bundles, manager->current, wall_ms() / 1000);
    return is_unexpired(manager->issuer) && ca_bundles_contain(bundles, manager->issuer);
}

/* Needs no API server, so certificates renew through an outage. `configuration` may be NULL. */
static int keep_certificate(struct certificate_manager *manager, const json_t *configuration,
                            struct error *err)
{
    int64_t now = wall_ms(),
            settle_ms = MIN(CONFIGURATION_SETTLE_MS, manager->options.ca_lifetime_ms / 12);
    const struct ca_bundles bundles = bundles_of(manager, configuration);

    if (!ca_bundles_exist(&bundles) || !is_unexpired(manager->current) ||
        !ca_bundles_contain(&bundles, manager->current))
        manager->published_ms = 0;
    else if (!manager->published_ms)
        manager->published_ms =
            manager->issuer ? now : MIN(now, ca_bundles_unchanged_since(&bundles));

    if (manager->published_ms && !same_authority(manager->current, manager->issuer)) {
        int64_t wait_ms = manager->published_ms + settle_ms - now;

        if (wait_ms <= 0 || !can_wait(manager, &bundles))
            return serve_from(manager, manager->current, err);
        kube_queue_add_after(manager->queue, WORK_KEY, wait_ms);
    }
    if (is_unexpired(manager->issuer) && now >= manager->renew_ms)
        return serve_from(manager, manager->issuer, err);
    return 0;
}

static void set_readiness(struct certificate_manager *manager, const json_t *configuration,
                          const struct error *trouble)
{
    const char *name = manager->options.configurations[0];
    const struct ca_bundles bundles = bundles_of(manager, configuration);

    LOCK_SCOPE(&manager->lock);
    /* While the configuration is missing nobody calls, and being ready shortens its return. */
    if (is_unexpired(manager->issuer) && ca_bundles_contain(&bundles, manager->issuer))
        manager->not_ready = (struct error){ 0 };
    else if (trouble->text[0])
        manager->not_ready = *trouble;
    else if (!configuration)
        error_set(&manager->not_ready, "there is no MutatingWebhookConfiguration %s", name);
    else if (manager->published_ms)
        error_set(&manager->not_ready, "waiting for every API server to see the new CA");
    else
        error_set(&manager->not_ready, "waiting for the caBundle of %s to have our CA", name);
}

/* A copy of all the configurations as if they were one, or NULL without the first. */
static json_t *read_configurations(const struct certificate_manager *manager)
{
    json_t *all = NULL;

    for (size_t i = 0; i < manager->options.configuration_count; i++) {
        const struct watched_object *watched = &manager->configurations[i];
        AUTO(kube_cached_release)
        struct kube_cached *cached = kube_informer_get(watched->informer, watched->key);

        if (cached && i == 0)
            all = json_deep_copy(cached->item);
        else if (cached && all)
            ca_bundles_join(all, cached->item);
    }
    return all;
}

static int reconcile(const char *key, void *context, struct error *err)
{
    struct certificate_manager *manager = context;
    int64_t shortest_ms = MIN(manager->options.lifetime_ms, manager->options.ca_lifetime_ms);

    kube_queue_add_after(manager->queue, key, MIN(MAX_CHECK_INTERVAL_MS, shortest_ms / 20));

    json_auto_t *configuration = read_configurations(manager);

    /* Each step runs whatever became of the one before. With no configuration, as during an
     * uninstall, nothing is written. */
    int result = keep_certificate(manager, configuration, err);
    if (configuration) {
        result |= keep_secret(manager, err);
        for (size_t i = 0; i < manager->options.configuration_count; i++)
            result |= keep_bundles(manager, &manager->configurations[i], err);
        result |= keep_certificate(manager, configuration, err);
    }
    set_readiness(manager, configuration, err);
    return result;
}

/* An empty cache must not be taken for a missing object, so work begins with all lists. */
static int reconcile_once_listed(const char *key, void *context, struct error *err)
{
    struct certificate_manager *manager = context;

    if (!kube_informer_wait(manager->secret.informer, manager->stop))
        return 0;
    for (size_t i = 0; i < manager->options.configuration_count; i++) {
        if (!kube_informer_wait(manager->configurations[i].informer, manager->stop))
            return 0;
    }
    return reconcile(key, context, err) < 0 && !stop_triggered(manager->stop) ? -1 : 0;
}

static void on_change(const char *key, const void *before, const void *after, void *context)
{
    const struct certificate_manager *manager = context;

    (void)key;
    (void)before;
    (void)after;
    kube_queue_add(manager->queue, WORK_KEY);
}

static struct watched_object watch_object(struct certificate_manager *manager,
                                          const struct kube_resource *resource,
                                          const char *namespace, const char *name)
{
    AUTO_FREE char *selector = xasprintf("metadata.name=%s", name);
    struct kube_informer_options options = {
        .target = { resource, .namespace = namespace, .field_selector = selector },
        .changed = on_change,
        .context = manager,
    };

    return (struct watched_object){
        .target = { resource, .namespace = namespace, .name = name },
        .key = namespace ? xasprintf("%s/%s", namespace, name) : xstrdup(name),
        .informer = kube_informer_start(manager->client, &options),
    };
}

static void list_hosts(struct certificate_manager *manager)
{
    const struct certificate_options *options = &manager->options;
    char **hosts = xcalloc(SERVICE_NAMES + options->host_count, sizeof(char *));
    size_t count = 0;

    if (options->service) {
        hosts[count++] = xasprintf("%s.%s.svc", options->service, options->namespace);
        hosts[count++] = xasprintf("%s.%s", options->service, options->namespace);
        hosts[count++] = xstrdup(options->service);
    }
    for (size_t i = 0; i < options->host_count; i++)
        hosts[count++] = xstrdup(options->hosts[i]);
    manager->hosts = hosts;
    manager->host_count = count;
}

struct certificate_manager *certificate_manager_start(const struct certificate_options *options,
                                                      struct kube_client *client)
{
    struct certificate_manager *manager = xcalloc(1, sizeof *manager);

    manager->options = *options;
    manager->client = client;
    list_hosts(manager);
    pthread_mutex_init(&manager->lock, NULL);
    error_set(&manager->not_ready, "waiting for a certificate");
    manager->stop = stop_new();
    manager->limits = (struct kube_limits){ WRITE_TIMEOUT_MS, manager->stop };
    manager->queue = kube_queue_new("certificates");
    manager->secret = watch_object(manager, &kube_secrets, options->namespace, options->secret);
    manager->configurations =
        xcalloc(options->configuration_count, sizeof *manager->configurations);
    for (size_t i = 0; i < options->configuration_count; i++)
        manager->configurations[i] =
            watch_object(manager, &kube_webhook_configurations, NULL, options->configurations[i]);
    kube_queue_add(manager->queue, WORK_KEY);
    kube_queue_start(manager->queue, 1, reconcile_once_listed, manager);
    return manager;
}

void certificate_manager_stop(struct certificate_manager *manager)
{
    stop_trigger(manager->stop);
    kube_queue_stop(manager->queue);
    kube_informer_stop(manager->secret.informer);
    for (size_t i = 0; i < manager->options.configuration_count; i++) {
        kube_informer_stop(manager->configurations[i].informer);
        free(manager->configurations[i].key);
    }
    kube_queue_free(manager->queue);

    for (size_t i = 0; i < manager->host_count; i++)
        free(manager->hosts[i]);
    free(manager->hosts);
    free(manager->secret.key);
    free(manager->configurations);
    pki_pair_free(manager->current);
    pki_pair_free(manager->issuer);
    pthread_mutex_destroy(&manager->lock);
    stop_free(manager->stop);
    free(manager);
}

int certificate_manager_ready(struct certificate_manager *manager, struct error *why_not)
{
    if (kube_informer_ready(manager->secret.informer, why_not) < 0)
        return -1;
    for (size_t i = 0; i < manager->options.configuration_count; i++) {
        if (kube_informer_ready(manager->configurations[i].informer, why_not) < 0)
            return -1;
    }

    LOCK_SCOPE(&manager->lock);
    if (!manager->not_ready.text[0])
        return 0;
    *why_not = manager->not_ready;
    return -1;
}
