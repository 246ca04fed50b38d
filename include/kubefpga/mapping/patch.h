/* What admission changes in a pod. Pure; the webhook and `kubefpga mutate` share it. */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/base/pick_field.h>
#include <kubefpga/mapping/resolve.h>
#include <kubefpga/tuning/catalog.h>

/* All that patch_pod() and pod_demand_from_json() can read of a pod. */
extern const struct pick_field pod_fields[];

/* The optional parts of the patch. All zero leaves them out. */
struct patch_options {
    bool warm_placement;            /* prefer nodes that hold the pod's functions */
    bool claims;                    /* Intel's names become claims too */
    const char *no_claims;          /* NULL, or why the cluster cannot have any */
    struct tuning_catalog *tunings; /* for KUBEFPGA_TUNING */
    struct quota_catalog *quotas;   /* to deny a pod that would get round one */
};

/* Start from `{ 0 }`. */
struct patch {
    struct buffer operations; /* a JSON Patch (RFC 6902); empty where nothing changes */
    json_t *warnings;         /* an array of strings for the pod's author, or NULL */
};

/* `pod` is a pod or a pod template. Fails as resolve_pod() does, and `out` is then of no use. */
int patch_pod(const json_t *pod, const struct catalog_view *view,
              const struct patch_options *options, struct patch *out, struct error *denial);

/* Changes, in place, the pod that the patch was made for. */
int patch_apply(const struct patch *patch, json_t *pod, struct error *err);

void patch_release(struct patch *patch);
#define AUTO_PATCH __attribute__((cleanup(patch_release)))
