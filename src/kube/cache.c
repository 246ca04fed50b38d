#include "cache.h"

#include <kubefpga/base/text.h>

#include <stdatomic.h>

struct entry {
    struct kube_cached cached; /* first, so that one pointer is both */
    atomic_uint references;
    void (*free_item)(void *item);
    const char *version;
    char texts[]; /* the key, then the version */
};

struct snapshot {
    struct entry **entries;
    size_t count;
};

struct replacement {
    struct cache *cache;
    struct map previous;
};

static char *object_key(const json_t *object)
{
    const char *namespace = JSON_TEXT_AT(object, "metadata", "namespace");

    return xasprintf("%s%s%s", namespace, namespace[0] ? "/" : "",
                     JSON_TEXT_AT(object, "metadata", "name"));
}

static struct entry *entry_retain(struct entry *entry)
{
    if (entry)
        atomic_fetch_add(&entry->references, 1);
    return entry;
}

static void entry_release(void *pointer)
{
    struct entry *entry = pointer;

    if (!entry || atomic_fetch_sub(&entry->references, 1) > 1)
        return;
    entry->free_item((void *)entry->cached.item);
    free(entry);
}

void kube_cached_release(struct kube_cached *cached)
{
    entry_release(cached);
}

/* The cached entry if the object has not changed, else a new one, or NULL if it is not wanted. */
static struct entry *entry_for(const struct cache *cache, const char *key, json_t *object)
{
    const char *version = JSON_TEXT_AT(object, "metadata", "resourceVersion");
    struct entry *entry = map_get(&cache->entries, key);

    if (entry && version[0] && text_equal(entry->version, version))
        return entry_retain(entry);

    size_t key_size = strlen(key) + 1, version_size = strlen(version) + 1;
    entry = xmalloc(sizeof *entry + key_size + version_size);
    atomic_init(&entry->references, 1);
    entry->free_item = cache->options->free_item;
    entry->cached.key = memcpy(entry->texts, key, key_size);
    entry->version = memcpy(entry->texts + key_size, version, version_size);
    entry->cached.item = cache->options->compact(object, cache->options->context);
    if (entry->cached.item)
        return entry;
    free(entry);
    return NULL;
}

static void announce(const struct cache *cache, const char *key, const struct entry *before,
                     const struct entry *after)
{
    if (before != after && cache->options->changed)
        cache->options->changed(key, before ? before->cached.item : NULL,
                                after ? after->cached.item : NULL, cache->options->context);
}

void cache_init(struct cache *cache, const struct kube_informer_options *options)
{
    *cache = (struct cache){ .options = options };
    pthread_mutex_init(&cache->lock, NULL);
}

void cache_release(struct cache *cache)
{
    cache_list_discard(cache);
    map_clear(&cache->entries, entry_release);
    pthread_mutex_destroy(&cache->lock);
}

void cache_list_add(struct cache *cache, json_t *object)
{
    AUTO_FREE char *key = object_key(object);
    struct entry *entry = entry_for(cache, key, object);

    if (entry)
        entry_release(map_put(&cache->listed, key, entry));
}

static void announce_listed(const char *key, void *entry, void *context)
{
    const struct replacement *replacement = context;

    announce(replacement->cache, key, map_get(&replacement->previous, key), entry);
}

static void announce_vanished(const char *key, void *entry, void *context)
{
    const struct cache *cache = context;

    if (!map_get(&cache->entries, key))
        announce(cache, key, entry, NULL);
}

void cache_list_commit(struct cache *cache)
{
    struct replacement replacement = { cache, cache->entries };

    pthread_mutex_lock(&cache->lock);
    cache->entries = cache->listed;
    pthread_mutex_unlock(&cache->lock);
    cache->listed = (struct map){ 0 };

    map_each(&replacement.previous, announce_vanished, cache);
    map_each(&cache->entries, announce_listed, &replacement);
    map_clear(&replacement.previous, entry_release);
}

void cache_list_discard(struct cache *cache)
{
    map_clear(&cache->listed, entry_release);
}

static void replace(struct cache *cache, const char *key, struct entry *after)
{
    pthread_mutex_lock(&cache->lock);
    struct entry *before =
        after ? map_put(&cache->entries, key, after) : map_remove(&cache->entries, key);
    pthread_mutex_unlock(&cache->lock);

    announce(cache, key, before, after);
    entry_release(before);
}

void cache_put(struct cache *cache, json_t *object)
{
    AUTO_FREE char *key = object_key(object);

    replace(cache, key, entry_for(cache, key, object));
}

void cache_remove(struct cache *cache, const json_t *object)
{
    AUTO_FREE char *key = object_key(object);

    replace(cache, key, NULL);
}

struct kube_cached *cache_get(struct cache *cache, const char *key)
{
    LOCK_SCOPE(&cache->lock);
    struct entry *entry = entry_retain(map_get(&cache->entries, key));

    return entry ? &entry->cached : NULL;
}

static void add_to_snapshot(const char *key, void *entry, void *context)
{
    struct snapshot *snapshot = context;

    (void)key;
    snapshot->entries[snapshot->count++] = entry_retain(entry);
}

void cache_each(struct cache *cache, kube_item_visitor *visit, void *context)
{
    struct snapshot snapshot = { 0 };

    pthread_mutex_lock(&cache->lock);
    snapshot.entries = xcalloc(cache->entries.count, sizeof(struct entry *));
    map_each(&cache->entries, add_to_snapshot, &snapshot);
    pthread_mutex_unlock(&cache->lock);

    for (size_t i = 0; i < snapshot.count; i++) {
        visit(snapshot.entries[i]->cached.key, snapshot.entries[i]->cached.item, context);
        entry_release(snapshot.entries[i]);
    }
    free(snapshot.entries);
}

size_t cache_count(struct cache *cache)
{
    LOCK_SCOPE(&cache->lock);
    return cache->entries.count;
}
