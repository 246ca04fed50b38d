/* The pods behind claims, and what the resolver allows them. */
#pragma once

#include "assignment.h"
#include "jobs.h"

#include <kubefpga/mapping/resolve.h>

struct kube_informer *claimants_watch(struct kube_client *client);

/* Start from `{ 0 }`. The allowance borrows from the rest. */
struct claimant {
    struct allowance allowance;

    struct kube_cached *cached_pod;
    struct claimant_pod *fetched_pod;
    struct catalog_view *view;
    struct resolution resolution;
};

enum claimant_outcome {
    CLAIMANT_UNKNOWN = -1, /* the API server could not be asked: try again */
    CLAIMANT_ALLOWED,
    CLAIMANT_REFUSED,
};

/*
 * Judges the device's claim by the pod's spec, which cannot change, and by nothing that the pod's
 * author or the agent could have made up. Unless it is allowed, `err` says why.
 */
enum claimant_outcome claimant_judge(const struct controller *controller,
                                     const struct device *device, struct claimant *claimant,
                                     struct error *err);

void claimant_release(struct claimant *claimant);
#define AUTO_CLAIMANT __attribute__((cleanup(claimant_release)))
