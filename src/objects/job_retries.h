/* What a Job makes of the eviction of one of its pods. */
#pragma once

#include <kubefpga/kube/client.h>

#define ANNOTATION_INDEX_FAILURES "batch.kubernetes.io/job-index-failure-count"

bool job_is_owner(const json_t *owner_reference);

/*
 * Sets `job`, which the caller owns, or NULL if it has gone. Pods that it has yet to find failed,
 * as after an eviction a moment ago, are among its status.uncountedTerminatedPods.
 */
int job_fetch(struct kube_client *client, const char *namespace, const json_t *owner_reference,
              const struct kube_limits *limits, json_t **job, struct error *err);

/* NULL if it would start another pod in this one's place. Else why not. Pure. */
const char *job_why_unreplaced(const json_t *job, const json_t *pod);
