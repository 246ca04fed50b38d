/* A cache of one kind of object, which a thread of its own keeps current by list and watch. */
#pragma once

#include <kubefpga/kube/client.h>

enum {
    KUBE_MAX_INDEXES = 4
};

/* Finds items by a value of theirs. It changes in one step with the cache, so it never lags. */
struct kube_index {
    const char *name;
    /* Borrowed from the item, or NULL to leave it out. Runs under the cache's lock. */
    const char *(*value_of)(const void *item);
};

struct kube_informer_options {
    struct kube_target target; /* a collection; copied */

    /*
     * Makes the immutable item that stands for an object, or NULL to treat it as absent. It may
     * keep references into the object. Items are freed on whichever thread drops them last.
     * Readers hold the item, and never a reference of their own to JSON in it: jansson's counts
     * do not order one thread's reads before another's free().
     * Without `compact` an item is the object itself, and without `free_item` it is a json_t.
     */
    void *(*compact)(json_t *object, void *context);
    void (*free_item)(void *item);
    struct kube_index indexes[KUBE_MAX_INDEXES]; /* optional */

    /*
     * Optional. Called on the informer's thread, with no lock held, once the cache shows the
     * change. `before` is NULL for a new object and `after` for a deleted one; both are borrowed.
     * An object that was deleted and made again may come as one change. It can be called before
     * kube_informer_start() has returned.
     */
    void (*changed)(const char *key, const void *before, const void *after, void *context);
    void *context;
};

/* A reference to an item, which stays valid whatever happens to the object or the informer. */
struct kube_cached {
    const char *key;     /* "namespace/name", or "name" */
    const char *version; /* the object's resourceVersion */
    const void *item;
};

struct kube_informer;

/* Never fails: it retries for as long as the server is down or the resource is unknown. */
struct kube_informer *kube_informer_start(struct kube_client *client,
                                          const struct kube_informer_options *options);

/* Ends the thread and frees the informer. Every other function is thread-safe. */
void kube_informer_stop(struct kube_informer *informer);
DEFINE_CLEANUP(struct kube_informer *, kube_informer_stop)

/* 0 once the first list is cached and `changed` has seen all of it; else -1 and the reason. */
int kube_informer_ready(struct kube_informer *informer, struct error *why_not);

/* Sleeps until then, or until `stop`. Returns whether it is ready. */
bool kube_informer_wait(struct kube_informer *informer, const struct stop *stop);

/* NULL where there is none. The caller releases it. */
struct kube_cached *kube_informer_get(struct kube_informer *informer, const char *key);
void kube_cached_release(struct kube_cached *cached);
DEFINE_CLEANUP(struct kube_cached *, kube_cached_release)

/* References to the items of one moment. */
struct kube_items {
    const void **items;
    struct kube_cached **cached; /* the same, with their keys */
    size_t count;
};

void kube_items_release(struct kube_items *items);
#define AUTO_ITEMS __attribute__((cleanup(kube_items_release)))

/* Every item, in order of keys. */
struct kube_items kube_informer_list(struct kube_informer *informer);

/*
 * The items that have this value in the named index, in order of keys. For a NULL value, all that
 * the index has, in order of values first.
 */
struct kube_items kube_informer_find(struct kube_informer *informer, const char *index,
                                     const char *value);
