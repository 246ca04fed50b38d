/* Evicting a pod from its card, for the controller and for `drain`. */
#pragma once

#include <kubefpga/kube/client.h>
#include <kubefpga/objects/device.h>

/* With any value but "true", a pod stays on a card that has failed under it. */
#define ANNOTATION_EVICT_ON_FAILURE "kubefpga.io/evict-on-failure"

/* On our Evictions. The chart's policy for them then costs other people's nothing. */
#define LABEL_EVICTION "kubefpga.io/eviction"

struct evictee {
    const char *namespace;
    const char *name;
    const char *uid; /* "" if it is not known */
    const char *node;
};

/* Borrows from the device. The name is "" if no pod is known to hold it. */
struct evictee eviction_holder_of(const struct device *device);

/*
 * Sets `pod`, which the caller owns, to all that these functions read of it. NULL if there is
 * nothing to evict: no such pod is on that node, or it has ended or is being deleted.
 */
int eviction_fetch_pod(struct kube_client *client, const struct evictee *who,
                       const struct kube_limits *limits, json_t **pod, struct error *err);

/* Sets `job` to the Job that controls the pod, which the caller owns, or to NULL if none does. */
int eviction_fetch_job(struct kube_client *client, const json_t *pod,
                       const struct kube_limits *limits, json_t **job, struct error *err);

/* NULL if another pod would take its place. Else why not, with static storage. Pure. */
const char *eviction_why_unreplaced(const json_t *pod, const json_t *job);

bool eviction_loses_emptydir(const json_t *pod);

/* Which of a pod's containers have a port: that one, or else those that name this request. */
struct port_use {
    const char *container;
    const char *resource_claim;
    const char *request;
};

/* NULL if the pod is to be evicted now that the port has failed. Else why it stays. Pure. */
const char *eviction_why_spared(const json_t *pod, const json_t *job, const struct port_use *use);

/*
 * Evicts that very pod, and succeeds if it has gone already. `grace_seconds` is negative for the
 * pod's own. Where a disruption budget forbids it, the code is KUBE_TOO_MANY_REQUESTS.
 */
int eviction_request(struct kube_client *client, const json_t *pod, int64_t grace_seconds,
                     bool dry_run, const struct kube_limits *limits, struct error *err);
