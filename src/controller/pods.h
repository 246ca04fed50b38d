/*
 * The cache of the pods that admission has labelled, while they are Pending. Most pods run, and
 * have had their grants. Thread-safe.
 */
#pragma once

#include "jobs.h"

struct watched_pod {
    const char *namespace;
    char *uid;
    const char *node;
    struct pod_demand *demand;
    char **claim_names; /* for each of the demand's claims, what Kubernetes made of it; or "" */
};

/* From the API server. One that is not there has a `uid` of "". NULL after any other failure. */
struct watched_pod *watched_pod_fetch(const struct controller *controller, const char *namespace,
                                      const char *name, struct error *err);
void watched_pod_free(struct watched_pod *pod);
DEFINE_CLEANUP(struct watched_pod *, watched_pod_free)

struct kube_informer *pods_watch(struct controller *controller);

/* The namespace's pods that have claims of ours, and no node yet. */
struct kube_items pods_unplaced(struct kube_informer *pods, const char *namespace);
