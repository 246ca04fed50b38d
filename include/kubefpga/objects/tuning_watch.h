/* Keeps a catalog filled with the cluster's KernelTunings. Needs list and watch on them. */
#pragma once

#include <kubefpga/kube/client.h>
#include <kubefpga/tuning/catalog.h>

struct tuning_watch;

/* The client and the catalog must outlive the watch. Never fails. */
struct tuning_watch *tuning_watch_start(struct kube_client *client, struct tuning_catalog *catalog);
void tuning_watch_stop(struct tuning_watch *watch);
DEFINE_CLEANUP(struct tuning_watch *, tuning_watch_stop)

/*
 * 0 from when the first list is in the catalog, or has failed for want of the CRD or of the right
 * to list, which the watch logs and goes on retrying. Else -1 and the reason. Thread-safe.
 */
int tuning_watch_ready(struct tuning_watch *watch, struct error *why_not);
