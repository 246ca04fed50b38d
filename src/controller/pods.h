/* The cache of the pods that admission has labelled. Thread-safe. */
#pragma once

#include "jobs.h"

struct watched_pod {
    char *namespace;
    char *uid;
    char *node;
    struct pod_demand *demand;
    char **claim_names; /* for each of the demand's claims, what Kubernetes made of it; or "" */
};

/* With demand_fields, all that is read of a pod. */
extern const struct pick_field binding_fields[];

struct watched_pod *watched_pod_from_json(const json_t *object);
void watched_pod_free(struct watched_pod *pod);

struct kube_informer *pods_watch(struct controller *controller);

/* The namespace's pods that have claims of ours, and no node yet. */
struct kube_items pods_unplaced(struct kube_informer *pods, const char *namespace);
