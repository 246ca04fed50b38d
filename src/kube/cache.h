/* An informer's items. One thread changes them, and any may read. */
#pragma once

#include <kubefpga/base/map.h>
#include <kubefpga/kube/informer.h>

struct cache_contents {
    struct set entries;
    struct map indexes[KUBE_MAX_INDEXES]; /* each value to the set of its entries */
};

struct cache {
    const struct kube_informer_options *options;
    pthread_mutex_t lock; /* the changing thread reads without it */
    struct cache_contents shown;
    struct cache_contents listed; /* the list that is coming in */
};

void cache_init(struct cache *cache, const struct kube_informer_options *options);
void cache_release(struct cache *cache);

/* A list changes nothing until it is committed. */
void cache_list_add(struct cache *cache, json_t *object);
void cache_list_commit(struct cache *cache);
void cache_list_discard(struct cache *cache);

void cache_put(struct cache *cache, json_t *object);
void cache_remove(struct cache *cache, const json_t *object);

struct kube_cached *cache_get(struct cache *cache, const char *key);
struct kube_items cache_items(struct cache *cache);
struct kube_items cache_find(struct cache *cache, const char *index, const char *value);
size_t cache_count(struct cache *cache);
