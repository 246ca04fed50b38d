/*
 * What admission does to a ResourceClaim that names our classes, whoever has written it. A class is
 * open to every namespace, so this is what keeps a team from holding a card through a name that is
 * not its own. Pure.
 */
#pragma once

#include <kubefpga/mapping/patch.h>

/* Says which cards a claim's selectors were written for; see claim_revision(). */
#define CLAIM_REVISION_ANNOTATION "kubefpga.io/revision"

/* All that is read of a claim here. */
extern const struct pick_field claim_admission_fields[];

/* The mappings that its requests name; with `allocated`, only those that were given a port. */
struct pod_demand *claim_demand_from_json(const json_t *claim, bool allocated);

/* Narrows each request of a new claim to the ports that can serve it. Fails as patch_pod() does. */
int patch_claim(const json_t *claim, const struct catalog_view *view,
                const struct patch_options *options, struct patch *out, struct error *denial);

/* Whether the namespace may have the ports in the claim's status now. Fails as patch_pod() does. */
int claim_check_allocation(const json_t *claim, const struct catalog_view *view,
                           struct error *denial);

/* As update_restore(), for a claim. */
void claim_restore(const json_t *claim, const json_t *stored_claim, struct patch *out);

struct claim_digest {
    char text[16 + 1];
};

/* Changes whenever the mapping would let a claim have other ports. */
struct claim_digest claim_revision(const struct mapping *mapping);
