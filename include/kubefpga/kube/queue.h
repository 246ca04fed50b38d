/*
 * A work queue of keys, and the threads that reconcile them. A key waits in it once and never runs
 * on two threads; one that is added while it runs, runs again. Thread-safe.
 */
#pragma once

#include <kubefpga/base/error.h>

/*
 * Returns 0, or -1 to run again after a delay that doubles from 5 ms with each failure. The queue
 * logs the error; a KUBE_CONFLICT only at debug level, since a stale cache is routine.
 */
typedef int kube_reconciler(const char *key, void *context, struct error *err);

struct kube_queue;

/* `name` labels its metrics and logs. Keys may be added before it is started. */
struct kube_queue *kube_queue_new(const char *name);
void kube_queue_start(struct kube_queue *queue, size_t workers, kube_reconciler *reconcile,
                      void *context);

/* Both copy the key. Of several delays the earliest wins. */
void kube_queue_add(struct kube_queue *queue, const char *key);
void kube_queue_add_after(struct kube_queue *queue, const char *key, int64_t delay_ms);

/* Waits for the running keys and starts no more. Adding stays safe, so informers may stop later. */
void kube_queue_stop(struct kube_queue *queue);

/* Stops it first if need be. */
void kube_queue_free(struct kube_queue *queue);
DEFINE_CLEANUP(struct kube_queue *, kube_queue_free)
