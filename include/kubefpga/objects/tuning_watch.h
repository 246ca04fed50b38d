/* Keeps a catalog filled with the cluster's KernelTunings. Needs get, list and watch on them. */
#pragma once

#include <kubefpga/base/clock.h>
#include <kubefpga/kube/informer.h>
#include <kubefpga/tuning/catalog.h>

#define TUNING_CONDITION "Accepted"

extern const struct kube_resource kube_kernel_tunings;

/* An item of the watch's informer. The entries are in the catalog alone. */
struct watched_tuning {
    struct tuning *outline;
    json_int_t generation;
    /* Of its condition: */
    json_int_t observed_generation;
    bool accepted;
    struct timestamp since;
    char *message;

    struct tuning *parsed; /* private: on its way to the catalog */
};

struct tuning_watch;

/*
 * The client and the catalog must outlive the watch. Never fails. Unless `changed` is NULL, it is
 * called once the catalog shows a change.
 */
struct tuning_watch *tuning_watch_start(struct kube_client *client, struct tuning_catalog *catalog,
                                        void (*changed)(void *context), void *context);
void tuning_watch_stop(struct tuning_watch *watch);
DEFINE_CLEANUP(struct tuning_watch *, tuning_watch_stop)

struct kube_items tuning_watch_list(struct tuning_watch *watch);

/*
 * 0 from when the first list is in the catalog, or has failed for want of the CRD or of the right
 * to list, which the watch logs and goes on retrying. Else -1 and the reason. Thread-safe.
 */
int tuning_watch_ready(struct tuning_watch *watch, struct error *why_not);
