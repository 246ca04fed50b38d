/* Makes a waiting pod's claim again once its mapping, or the size of its cards, has changed. */
#pragma once

#include "jobs.h"

/* The cache of the claims that were made from our templates, and have no ports yet. */
struct kube_informer *renewal_watch(struct controller *controller);

/* By when our watch has seen the mapping that the webhook has made a claim for. */
enum {
    RENEWAL_SETTLE_MS = 1000
};

/* A part of JOB_TEMPLATES. `cards` is as for class_plan_sizes(). */
int renewal_reconcile(const struct controller *controller, struct kube_informer *claims,
                      const struct catalog_view *view, const json_t *cards, struct error *err);
