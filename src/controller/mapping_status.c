/*
 * One card's health can change the count of thousands of mappings. So changes are gathered into
 * rounds, a round writes only so many statuses, and those that change more than a count go first.
 */
#include "mapping_status.h"

#include "availability.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kube/discovery.h>
#include <kubefpga/kube/informer.h>
#include <kubefpga/objects/device.h>
#include <kubefpga/objects/mapping_watch.h>

#include <stdatomic.h>

enum {
    KINDS = ARRAY_SIZE(mapping_resources),
    ROUND_MS = 500,
    WRITES_PER_ROUND = 25,
    RETRY_MS = 10000, /* after a failure, or finding a CRD that has no status */
    REQUEST_TIMEOUT_MS = 10000,
};

/* A mapping, and what its status says now. */
struct entry {
    struct mapping *mapping;
    char *namespace;
    char *resource_version;
    json_int_t generation;
    json_int_t observed_generation;
    json_int_t devices;
    char reason[24];
    char *transition_time; /* of the condition */
};

struct kind_state {
    struct kube_informer *informer;
    bool has_status;
    int64_t retry_at_ms;
};

struct mapping_status {
    struct kube_client *client;
    struct stop *stop;
    struct kube_limits limits;
    struct kube_informer *devices;
    struct kind_state kinds[KINDS];
    atomic_bool changed;
    pthread_t thread;
    /* The next round goes on after this key, so that a flapping card starves no mapping. */
    char *cursor;
};

/* In the order in which they are written. */
enum turn {
    TURN_CONDITION,
    TURN_CONDITION_WRAPPED,
    TURN_COUNT,
    TURN_COUNT_WRAPPED,
    TURNS,
};

struct outdated {
    struct kube_cached *cached;
    struct availability wanted;
};

struct round {
    struct mapping_status *writer;
    struct supply supply;
    struct map regions; /* "namespace/interface" of each FpgaRegion */
    struct outdated outdated[TURNS][WRITES_PER_ROUND];
    size_t counts[TURNS];
    bool has_written;
    struct error failure; /* the last one */
};

static void *compact_mapping(enum mapping_kind kind, const json_t *object)
{
    const json_t *status = JSON_AT(object, "status");
    const json_t *condition = condition_find(JSON_AT(status, "conditions"), "Available");
    struct entry *entry = xmalloc(sizeof *entry);

    *entry = (struct entry){
        .mapping = mapping_from_json(kind, object),
        .namespace = xstrdup(JSON_TEXT_AT(object, "metadata", "namespace")),
        .resource_version = xstrdup(JSON_TEXT_AT(object, "metadata", "resourceVersion")),
        .generation = json_integer_value(JSON_AT(object, "metadata", "generation")),
        .observed_generation = json_integer_value(JSON_AT(status, "observedGeneration")),
        .devices = json_integer_value(JSON_AT(status, "devices")),
        .transition_time = xstrdup(JSON_TEXT_AT(condition, "lastTransitionTime")),
    };
    TEXT_COPY(entry->reason, JSON_TEXT_AT(condition, "reason"));
    return entry;
}

static void *compact_function(json_t *object, void *context)
{
    (void)context;
    return compact_mapping(MAPPING_ACCELERATOR_FUNCTION, object);
}

static void *compact_region(json_t *object, void *context)
{
    (void)context;
    return compact_mapping(MAPPING_FPGA_REGION, object);
}

static void free_entry(void *item)
{
    struct entry *entry = item;

    mapping_release(entry->mapping);
    free(entry->namespace);
    free(entry->resource_version);
    free(entry->transition_time);
    free(entry);
}

static void *compact_device(json_t *object, void *context)
{
    (void)context;
    return supply_port_from_json(object);
}

static void on_mapping_change(const char *key, const void *before, const void *after, void *context)
{
    struct mapping_status *writer = context;

    (void)key;
    (void)before;
    (void)after;
    writer->changed = true;
}

/* Claims, loads and temperatures change all the time, and start no round. */
static void on_device_change(const char *key, const void *before, const void *after, void *context)
{
    struct mapping_status *writer = context;

    (void)key;
    if (!before || !after || memcmp(before, after, sizeof(struct supply_port)) != 0)
        writer->changed = true;
}

static void add_device(const char *key, const void *item, void *context)
{
    struct round *round = context;

    (void)key;
    supply_add(&round->supply, item);
}

static char *region_key(const struct entry *entry)
{
    return xasprintf("%s/%s", entry->namespace, entry->mapping->interface_id);
}

static void add_region(const char *key, const void *item, void *context)
{
    struct round *round = context;
    AUTO_FREE char *region = region_key(item);

    (void)key;
    map_put(&round->regions, region, round);
}

static struct neighbours find_neighbours(const struct round *round, const char *key,
                                         const struct entry *entry)
{
    enum mapping_kind other = entry->mapping->kind == MAPPING_FPGA_REGION
                                  ? MAPPING_ACCELERATOR_FUNCTION
                                  : MAPPING_FPGA_REGION;
    AUTO(kube_cached_release)
    struct kube_cached *namesake = kube_informer_get(round->writer->kinds[other].informer, key);
    AUTO_FREE char *region = region_key(entry);

    return (struct neighbours){ namesake != NULL, map_get(&round->regions, region) != NULL };
}

static bool condition_is_current(const struct entry *entry, const struct availability *wanted)
{
    return entry->observed_generation == entry->generation &&
           text_equal(entry->reason, wanted->condition.reason);
}

static void note_if_outdated(const char *key, const void *item, void *context)
{
    const struct entry *entry = item;
    struct round *round = context;
    struct availability wanted =
        availability_of(entry->mapping, find_neighbours(round, key, entry), &round->supply);
    bool current = condition_is_current(entry, &wanted);
    bool wrapped = strcmp(key, round->writer->cursor) <= 0;
    size_t turn = (current ? TURN_COUNT : TURN_CONDITION) + wrapped;

    if ((current && entry->devices == (json_int_t)wanted.devices) ||
        round->counts[turn] == WRITES_PER_ROUND)
        return;

    /* If it has changed since the visit began, that starts another round. */
    AUTO(kube_cached_release)
    struct kube_cached *cached =
        kube_informer_get(round->writer->kinds[entry->mapping->kind].informer, key);
    if (cached && cached->item == item)
        round->outdated[turn][round->counts[turn]++] = (struct outdated){ STEAL(cached), wanted };
}

static json_t *describe_status(const struct entry *entry, const struct availability *wanted)
{
    json_t *condition = condition_to_json(&wanted->condition, NULL, clock_wall_us());

    if (entry->transition_time[0] && (entry->devices > 0) == wanted->condition.holds)
        json_object_set_new(condition, "lastTransitionTime", json_string(entry->transition_time));
    json_object_set_new(condition, "observedGeneration", json_integer(entry->generation));
    return json_pack("{s:I, s:I, s:[o]}", "devices", (json_int_t)wanted->devices,
                     "observedGeneration", entry->generation, "conditions", condition);
}

static void pause_kind(struct kind_state *kind)
{
    kind->has_status = false;
    kind->retry_at_ms = clock_monotonic_ms() + RETRY_MS;
}

static void write_status(struct round *round, const struct outdated *outdated)
{
    struct mapping_status *writer = round->writer;
    const struct entry *entry = outdated->cached->item;
    struct kind_state *kind = &writer->kinds[entry->mapping->kind];
    const struct kube_target target = {
        &mapping_resources[entry->mapping->kind],
        .namespace = entry->namespace,
        .name = entry->mapping->name,
        .subresource = "status",
    };
    struct error err = { 0 };

    if (!kind->has_status)
        return;
    free(writer->cursor);
    writer->cursor = xstrdup(outdated->cached->key);

    json_auto_t *patch =
        json_pack("{s:{s:s}, s:o}", "metadata", "resourceVersion", entry->resource_version,
                  "status", describe_status(entry, &outdated->wanted));
    json_auto_t *written = kube_merge_patch(writer->client, &target, patch, &writer->limits, &err);
    if (written)
        round->has_written = true;
    else if (err.code == KUBE_NOT_FOUND)
        kind->has_status = false; /* the mapping or its CRD's status has gone: ask which */
    else if (err.code != KUBE_CONFLICT)
        round->failure = err;
}

/* A write that is always refused, as by a policy, must not slow those that work. */
static void pause_after_failure(const struct round *round)
{
    if (!round->failure.text[0] || round->has_written || stop_triggered(round->writer->stop))
        return;
    log_warning("cannot write a mapping's status", LOG_ERROR(&round->failure));
    for (size_t kind = 0; kind < KINDS; kind++)
        pause_kind(&round->writer->kinds[kind]);
}

static void run_round(struct mapping_status *writer)
{
    struct round round = { .writer = writer };
    size_t writes = 0;

    kube_informer_each(writer->devices, add_device, &round);
    kube_informer_each(writer->kinds[MAPPING_FPGA_REGION].informer, add_region, &round);
    for (size_t kind = 0; kind < KINDS; kind++) {
        if (writer->kinds[kind].has_status)
            kube_informer_each(writer->kinds[kind].informer, note_if_outdated, &round);
    }

    /* The watch reports each write, which starts the round that takes what this one leaves. */
    for (size_t turn = 0; turn < TURNS; turn++) {
        for (size_t i = 0; i < round.counts[turn]; i++) {
            if (writes++ < WRITES_PER_ROUND)
                write_status(&round, &round.outdated[turn][i]);
            kube_cached_release(round.outdated[turn][i].cached);
        }
    }
    pause_after_failure(&round);
    supply_release(&round.supply);
    map_clear(&round.regions, NULL);
}

/* Intel's CRDs have no status, and may be replaced by ours at any time. */
static void look_for_status(struct mapping_status *writer, enum mapping_kind index)
{
    const struct kube_resource *resource = &mapping_resources[index];
    struct kind_state *kind = &writer->kinds[index];
    struct error err = { 0 };

    if (kind->has_status || clock_monotonic_ms() < kind->retry_at_ms)
        return;

    json_auto_t *served =
        kube_discover(writer->client, resource->api_version, &writer->limits, &err);
    kind->has_status = kube_discovery_has(served, resource->plural, "status");
    if (kind->has_status)
        writer->changed = true;
    else
        pause_kind(kind);
}

static bool await_caches(struct mapping_status *writer)
{
    struct error why_not = { 0 };

    for (size_t kind = 0; kind < KINDS; kind++) {
        if (kube_informer_wait(writer->kinds[kind].informer, writer->stop, -1, &why_not) < 0)
            return false;
    }
    return kube_informer_wait(writer->devices, writer->stop, -1, &why_not) == 0;
}

static void *run(void *argument)
{
    struct mapping_status *writer = argument;

    if (!await_caches(writer))
        return NULL;
    do {
        for (enum mapping_kind kind = 0; kind < (enum mapping_kind)KINDS; kind++)
            look_for_status(writer, kind);
        if (atomic_exchange(&writer->changed, false))
            run_round(writer);
    } while (!stop_wait(writer->stop, ROUND_MS));
    return NULL;
}

struct mapping_status *mapping_status_start(struct kube_client *client)
{
    struct mapping_status *writer = xcalloc(1, sizeof *writer);
    const struct kube_informer_options devices = {
        .target = { .resource = &kube_fpga_devices },
        .compact = compact_device,
        .free_item = free,
        .changed = on_device_change,
        .context = writer,
    };

    writer->client = client;
    writer->stop = stop_new();
    writer->limits = (struct kube_limits){ REQUEST_TIMEOUT_MS, writer->stop };
    writer->cursor = xstrdup("");
    writer->devices = kube_informer_start(client, &devices);
    for (size_t kind = 0; kind < KINDS; kind++) {
        const struct kube_informer_options mappings = {
            .target = { .resource = &mapping_resources[kind] },
            .compact = kind == MAPPING_FPGA_REGION ? compact_region : compact_function,
            .free_item = free_entry,
            .changed = on_mapping_change,
            .context = writer,
        };

        writer->kinds[kind].informer = kube_informer_start(client, &mappings);
    }
    writer->thread = xthread_start("mapping-status", run, writer);
    return writer;
}

void mapping_status_stop(struct mapping_status *writer)
{
    stop_trigger(writer->stop);
    pthread_join(writer->thread, NULL);
    for (size_t kind = 0; kind < KINDS; kind++)
        kube_informer_stop(writer->kinds[kind].informer);
    kube_informer_stop(writer->devices);
    stop_free(writer->stop);
    free(writer->cursor);
    free(writer);
}
