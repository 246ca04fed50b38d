#include <kubefpga/objects/mapping_watch.h>

#include "mapping_rechecks.h"

#include <kubefpga/base/shared_text.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kube/queue.h>
#include <kubefpga/mapping/claim_names.h>
#include <kubefpga/objects/bitstream.h>
#include <kubefpga/objects/condition.h>
#include <kubefpga/objects/device.h>

#include <semaphore.h>
#include <string.h>

enum {
    DISCOVERY_INTERVAL_MS = 30000,
    DISCOVERY_RETRY_MS = 3000,
};

struct kind_watch {
    struct mapping_watch *watch;
    enum mapping_kind kind;
    struct kube_informer *informer;
};

struct mapping_watch {
    struct kube_client *client;
    struct catalog *catalog;
    mapping_watch_listener *changed; /* set where statuses are kept */
    void *context;
    struct kind_watch kinds[MAPPING_KINDS];
    struct kube_informer *bitstreams;
    _Atomic bool functions_were_refused;
    _Atomic enum claim_api claim_api;
    struct kube_queue *discovery;
    struct rechecks *rechecks;
    struct stop *stop;
};

struct awaited_answer {
    sem_t given;
    struct catalog_view *view;
    bool conclusive;
};

const struct kube_resource mapping_resources[MAPPING_KINDS] = {
    [MAPPING_ACCELERATOR_FUNCTION] = { "fpga.intel.com/v2", "acceleratorfunctions" },
    [MAPPING_FPGA_REGION] = { "fpga.intel.com/v2", "fpgaregions" },
    [MAPPING_FPGA_FUNCTION] = { DEVICE_API_VERSION, "fpgafunctions" },
};

static struct mapping_status status_from_json(const json_t *object)
{
    const json_t *status = JSON_AT(object, "status");
    const json_t *condition = condition_find(JSON_AT(status, "conditions"), "Available");

    return (struct mapping_status){
        .generation = json_integer_value(JSON_AT(object, "metadata", "generation")),
        .observed_generation = json_integer_value(JSON_AT(status, "observedGeneration")),
        .devices = json_integer_value(JSON_AT(status, "devices")),
        .available = text_equal(JSON_TEXT_AT(condition, "status"), "True"),
        .reason = text_share(JSON_TEXT_AT(condition, "reason")),
        .message = text_share(JSON_TEXT_AT(condition, "message")),
        .since = text_share(JSON_TEXT_AT(condition, "lastTransitionTime")),
        .namespace = text_share(JSON_TEXT_AT(object, "metadata", "namespace")),
    };
}

static void announce(const struct mapping_watch *watch, enum mapping_news news,
                     const char *namespace)
{
    if (watch->changed)
        watch->changed(news, namespace, watch->context);
}

/* A watch that keeps no statuses caches the bare mappings, which spares the webhook's memory. */
static void *compact_bare(json_t *object, void *kind)
{
    return mapping_from_json(((const struct kind_watch *)kind)->kind, object);
}

static void free_bare(void *mapping)
{
    mapping_release(mapping);
}

static void *compact_with_status(json_t *object, void *kind)
{
    struct watched_mapping *watched = xmalloc(sizeof *watched);

    *watched = (struct watched_mapping){ compact_bare(object, kind), status_from_json(object) };
    return watched;
}

static void free_with_status(void *item)
{
    struct watched_mapping *watched = item;

    mapping_release(watched->mapping);
    text_unshare(watched->status.reason);
    text_unshare(watched->status.message);
    text_unshare(watched->status.since);
    text_unshare(watched->status.namespace);
    free(watched);
}

/* An object that was made again may have the old generation, but has no status until we write. */
static bool has_same_spec(const struct watched_mapping *before, const struct watched_mapping *after)
{
    return before && after && before->status.generation == after->status.generation &&
           after->status.observed_generation == after->status.generation;
}

static void on_change(const char *key, const void *before, const void *after, void *context)
{
    const struct kind_watch *kind = context;
    struct mapping_watch *watch = kind->watch;
    void *item = (void *)(after ?: before);
    struct mapping *mapping = watch->changed ? ((struct watched_mapping *)item)->mapping : item;
    AUTO_FREE char *namespace = xstrndup(key, strcspn(key, "/"));

    if (after)
        catalog_put(watch->catalog, namespace, mapping_retain(mapping));
    else
        catalog_remove(watch->catalog, namespace, kind->kind, mapping->name);
    rechecks_answer_cured(watch->rechecks, namespace);
    if (watch->changed)
        announce(watch, has_same_spec(before, after) ? NEWS_OF_STATUS : NEWS_OF_CATALOG, namespace);
}

static void *compact_bitstream(json_t *object, void *context)
{
    AUTO_FREE struct declared_ids *ids = xmalloc(sizeof *ids);

    (void)context;
    return mapping_read_bitstream(object, ids, &(struct error){ 0 }) == 0 ? STEAL(ids) : NULL;
}

/* A recheck that this cures is answered by its read. */
static void on_bitstream_change(const char *name, const void *before, const void *after,
                                void *context)
{
    struct mapping_watch *watch = context;

    if (before && after && memcmp(before, after, sizeof(struct declared_ids)) == 0)
        return;
    catalog_set_bitstream(watch->catalog, name, after);
    announce(watch, NEWS_OF_CATALOG, NULL);
}

static void on_declaration_change(const char *name, const void *before, const void *after,
                                  void *watch)
{
    AUTO_FREE void *ids_before = before ? compact_bitstream((json_t *)before, watch) : NULL;
    AUTO_FREE void *ids_after = after ? compact_bitstream((json_t *)after, watch) : NULL;

    on_bitstream_change(name, ids_before, ids_after, watch);
    announce(watch, NEWS_OF_BITSTREAM, NULL);
}

void mapping_watch_recheck(struct mapping_watch *watch, const char *namespace,
                           const struct pod_demand *demand, mapping_watch_answer *answer,
                           void *context)
{
    rechecks_add(watch->rechecks, namespace, demand, answer, context);
}

static void wake_waiter(struct catalog_view *view, bool conclusive, void *context)
{
    struct awaited_answer *awaited = context;

    awaited->view = view;
    awaited->conclusive = conclusive;
    sem_post(&awaited->given);
}

struct catalog_view *mapping_watch_recheck_wait(struct mapping_watch *watch, const char *namespace,
                                                const struct pod_demand *demand, bool *conclusive)
{
    struct awaited_answer awaited = { 0 };

    sem_init(&awaited.given, 0, 0);
    mapping_watch_recheck(watch, namespace, demand, wake_waiter, &awaited);
    while (sem_wait(&awaited.given) < 0)
        continue; /* a signal came */
    sem_destroy(&awaited.given);
    *conclusive = awaited.conclusive;
    return awaited.view;
}

/* Asks until it is served, since a cluster can be upgraded under us. */
static int discover_claim_api(const char *api_version, void *context, struct error *err)
{
    struct mapping_watch *watch = context;
    const struct kube_limits limits = { .stop = watch->stop };
    json_auto_t *group = kube_discover(watch->client, api_version, &limits, err);

    if (kube_discovery_has(group, "resourceclaims", NULL)) {
        watch->claim_api = CLAIM_API_SERVED;
        announce(watch, NEWS_OF_CATALOG, NULL);
        return 0;
    }

    /* The informers warn of any other trouble. */
    bool is_absent = group || err->code == KUBE_NOT_FOUND;
    if (is_absent)
        watch->claim_api = CLAIM_API_ABSENT;
    kube_queue_add_after(watch->discovery, api_version,
                         is_absent ? DISCOVERY_INTERVAL_MS : DISCOVERY_RETRY_MS);
    return 0;
}

enum claim_api mapping_watch_claim_api(const struct mapping_watch *watch)
{
    return watch->claim_api;
}

struct mapping_watch *mapping_watch_start(struct kube_client *client, struct catalog *catalog,
                                          mapping_watch_listener *changed, void *context)
{
    struct mapping_watch *watch = xcalloc(1, sizeof *watch);

    watch->client = client;
    watch->catalog = catalog;
    watch->changed = changed;
    watch->context = context;
    watch->stop = stop_new();
    watch->rechecks = rechecks_start(client, catalog, watch->stop);
    watch->discovery = kube_queue_new("discovery");
    kube_queue_add(watch->discovery, DRA_API_VERSION);
    kube_queue_start(watch->discovery, 1, discover_claim_api, watch);

    for (size_t i = 0; i < MAPPING_KINDS; i++) {
        struct kind_watch *kind = &watch->kinds[i];
        struct kube_informer_options options = {
            .target = { &mapping_resources[i], .fields = { kube_spec_and_status_fields } },
            .compact = changed ? compact_with_status : compact_bare,
            .free_item = changed ? free_with_status : free_bare,
            .changed = on_change,
            .context = kind,
        };

        kind->watch = watch;
        kind->kind = (enum mapping_kind)i;
        kind->informer = kube_informer_start(client, &options);
    }

    const struct kube_informer_options bitstreams = {
        .target = { &kube_bitstreams, .fields = { mapping_bitstream_fields } },
        .compact = compact_bitstream,
        .free_item = free,
        .changed = on_bitstream_change,
        .context = watch,
    };
    watch->bitstreams = changed ? declarations_watch(client, on_declaration_change, watch)
                                : kube_informer_start(client, &bitstreams);
    return watch;
}

void mapping_watch_stop(struct mapping_watch *watch)
{
    if (!watch)
        return;
    stop_trigger(watch->stop);
    kube_informer_stop(watch->bitstreams);
    for (size_t i = 0; i < MAPPING_KINDS; i++)
        kube_informer_stop(watch->kinds[i].informer);
    kube_queue_free(watch->discovery);
    rechecks_stop(watch->rechecks);
    stop_free(watch->stop);
    free(watch);
}

int mapping_watch_has_functions(struct mapping_watch *watch, struct error *why_not)
{
    if (kube_informer_ready(watch->kinds[MAPPING_FPGA_FUNCTION].informer, why_not) < 0)
        return -1;
    return kube_informer_ready(watch->bitstreams, why_not);
}

int mapping_watch_ready(struct mapping_watch *watch, struct error *why_not)
{
    for (size_t i = 0; i < MAPPING_INTEL_KINDS; i++) {
        if (kube_informer_ready(watch->kinds[i].informer, why_not) < 0)
            return -1;
    }
    if (watch->functions_were_refused || mapping_watch_has_functions(watch, why_not) == 0)
        return 0;
    watch->functions_were_refused = mapping_read_was_refused(why_not);
    return watch->functions_were_refused ? 0 : -1;
}

struct kube_items mapping_watch_list(struct mapping_watch *watch, enum mapping_kind kind)
{
    return kube_informer_list(watch->kinds[kind].informer);
}

struct kube_informer *mapping_watch_bitstreams(const struct mapping_watch *watch)
{
    return watch->bitstreams;
}
