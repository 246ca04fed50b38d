#include "cache.h"

#include <kubefpga/base/text.h>

#include <stdatomic.h>

struct entry {
    struct kube_cached cached; /* first, so that one pointer is both, and a set finds the key */
    atomic_uint references;
    void (*free_item)(void *item);
    char texts[]; /* the key, then the version */
};

struct replacement {
    struct cache *cache;
    struct cache_contents previous;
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
    struct entry *entry = set_get(&cache->shown.entries, key);

    if (entry && version[0] && text_equal(entry->cached.version, version))
        return entry_retain(entry);

    size_t key_size = strlen(key) + 1, version_size = strlen(version) + 1;
    entry = xmalloc(sizeof *entry + key_size + version_size);
    atomic_init(&entry->references, 1);
    entry->free_item = cache->options->free_item;
    entry->cached.key = memcpy(entry->texts, key, key_size);
    entry->cached.version = memcpy(entry->texts + key_size, version, version_size);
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

static void free_group(void *group)
{
    set_clear(group, NULL);
    free(group);
}

static const char *index_value(const struct kube_index *index, const struct entry *entry)
{
    return index->name && entry ? index->value_of(entry->cached.item) : NULL;
}

static void reindex(struct map *groups, const struct kube_index *index, const struct entry *before,
                    struct entry *after)
{
    const char *old_value = index_value(index, before);
    const char *new_value = index_value(index, after);

    if (old_value && !(new_value && text_equal(old_value, new_value))) {
        struct set *group = map_get(groups, old_value);

        set_remove(group, before->cached.key);
        if (group->count == 0)
            free_group(map_remove(groups, old_value));
    }
    if (new_value) {
        struct set *group = map_get(groups, new_value) ?: xcalloc(1, sizeof *group);

        map_put(groups, new_value, group);
        set_put(group, after);
    }
}

/* Takes over `after`, which is NULL to remove the key, and hands over the entry that was there. */
static struct entry *exchange(const struct cache *cache, struct cache_contents *contents,
                              const char *key, struct entry *after)
{
    struct entry *before =
        after ? set_put(&contents->entries, after) : set_remove(&contents->entries, key);

    for (size_t i = 0; i < KUBE_MAX_INDEXES; i++)
        reindex(&contents->indexes[i], &cache->options->indexes[i], before, after);
    return before;
}

static void contents_clear(struct cache_contents *contents)
{
    for (size_t i = 0; i < KUBE_MAX_INDEXES; i++)
        map_clear(&contents->indexes[i], free_group);
    set_clear(&contents->entries, entry_release);
}

void cache_init(struct cache *cache, const struct kube_informer_options *options)
{
    *cache = (struct cache){ .options = options };
    pthread_mutex_init(&cache->lock, NULL);
}

void cache_release(struct cache *cache)
{
    contents_clear(&cache->listed);
    contents_clear(&cache->shown);
    pthread_mutex_destroy(&cache->lock);
}

void cache_list_add(struct cache *cache, json_t *object)
{
    AUTO_FREE char *key = object_key(object);

    entry_release(exchange(cache, &cache->listed, key, entry_for(cache, key, object)));
}

static void announce_listed(void *member, void *context)
{
    const struct replacement *replacement = context;
    const struct entry *entry = member;
    const char *key = entry->cached.key;

    announce(replacement->cache, key, set_get(&replacement->previous.entries, key), entry);
}

static void announce_vanished(void *member, void *context)
{
    const struct cache *cache = context;
    const struct entry *entry = member;

    if (!set_get(&cache->shown.entries, entry->cached.key))
        announce(cache, entry->cached.key, entry, NULL);
}

void cache_list_commit(struct cache *cache)
{
    struct replacement replacement = { cache, cache->shown };

    pthread_mutex_lock(&cache->lock);
    cache->shown = cache->listed;
    pthread_mutex_unlock(&cache->lock);
    cache->listed = (struct cache_contents){ 0 };

    set_each(&replacement.previous.entries, announce_vanished, cache);
    set_each(&cache->shown.entries, announce_listed, &replacement);
    contents_clear(&replacement.previous);
}

void cache_list_discard(struct cache *cache)
{
    contents_clear(&cache->listed);
}

static void replace(struct cache *cache, const char *key, struct entry *after)
{
    pthread_mutex_lock(&cache->lock);
    struct entry *before = exchange(cache, &cache->shown, key, after);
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
    struct entry *entry = entry_retain(set_get(&cache->shown.entries, key));

    return entry ? &entry->cached : NULL;
}

static struct kube_items items_with_room(size_t count)
{
    return (struct kube_items){
        .items = xcalloc(count, sizeof(void *)),
        .cached = xcalloc(count, sizeof(void *)),
    };
}

static void add_entry(void *entry, void *context)
{
    struct kube_items *items = context;
    struct kube_cached *cached = &entry_retain(entry)->cached;

    items->cached[items->count] = cached;
    items->items[items->count++] = cached->item;
}

static void add_group(const char *value, void *group, void *items)
{
    (void)value;
    set_each(group, add_entry, items);
}

static struct kube_items items_of(const struct set *entries)
{
    struct kube_items items = items_with_room(entries->count);

    set_each(entries, add_entry, &items);
    return items;
}

void kube_items_release(struct kube_items *items)
{
    for (size_t i = 0; i < items->count; i++)
        kube_cached_release(items->cached[i]);
    free(items->cached);
    free(items->items);
}

struct kube_items cache_items(struct cache *cache)
{
    LOCK_SCOPE(&cache->lock);
    return items_of(&cache->shown.entries);
}

static const struct map *groups_of(const struct cache *cache, const char *index)
{
    for (size_t i = 0; i < KUBE_MAX_INDEXES; i++) {
        const char *name = cache->options->indexes[i].name;

        if (name && text_equal(name, index))
            return &cache->shown.indexes[i];
    }
    abort(); /* the informer was started without it */
}

struct kube_items cache_find(struct cache *cache, const char *index, const char *value)
{
    const struct map *groups = groups_of(cache, index);

    LOCK_SCOPE(&cache->lock);
    if (value) {
        const struct set *group = map_get(groups, value);

        return group ? items_of(group) : (struct kube_items){ 0 };
    }

    struct kube_items all = items_with_room(cache->shown.entries.count);
    map_each(groups, add_group, &all);
    return all;
}

size_t cache_count(struct cache *cache)
{
    LOCK_SCOPE(&cache->lock);
    return cache->shown.entries.count;
}
