/* An informer's items. One thread changes them, and any may read. */
#pragma once

#include <kubefpga/base/map.h>
#include <kubefpga/kube/informer.h>

struct cache {
    const struct kube_informer_options *options;
    pthread_mutex_t lock; /* the changing thread reads without it */
    struct map entries;
    struct map listed; /* the list that is coming in */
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
void cache_each(struct cache *cache, kube_item_visitor *visit, void *context);
size_t cache_count(struct cache *cache);
