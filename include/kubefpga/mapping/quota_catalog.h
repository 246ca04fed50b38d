/* The ResourceQuotas of every namespace that have FPGA keys. Thread-safe. */
#pragma once

#include <kubefpga/mapping/patch.h>
#include <kubefpga/mapping/quota.h>

struct quota_catalog *quota_catalog_new(void);
void quota_catalog_free(struct quota_catalog *catalog);
DEFINE_CLEANUP(struct quota_catalog *, quota_catalog_free)

/* Takes over the quota, and replaces any of the same name. */
void quota_catalog_put(struct quota_catalog *catalog, const char *namespace, struct quota *quota);
void quota_catalog_remove(struct quota_catalog *catalog, const char *namespace, const char *name);

/*
 * Denies a pod that would get round a key that was meant for it. Of the namespace's other keys
 * that count nothing, one becomes a warning. Admits all where the options have no quotas.
 */
int quota_catalog_admit(const struct patch_options *options, const struct catalog_view *view,
                        const struct resolution *resolution, struct patch *patch,
                        struct error *denial);
