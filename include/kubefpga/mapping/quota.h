/*
 * ResourceQuotas on FPGAs. Kubernetes counts a pod after admission has renamed its resources, and
 * only under "requests."; and a claim only under its class. So most keys that look right count
 * nothing.
 */
#pragma once

#include <kubefpga/mapping/resolve.h>

struct quota_key {
    char *text;           /* as in spec.hard */
    const char *resource; /* its end, without "requests." or the like */
    char *name;           /* of the resource without its prefix, or of the class's mapping */
    unsigned hard;
};

/* The FPGA keys of one ResourceQuota. */
struct quota {
    char *name;
    size_t key_count;
    struct quota_key keys[];
};

/* NULL where it has no such key. */
struct quota *quota_from_json(const json_t *object);
struct quota *quota_copy(const struct quota *quota);
void quota_free(struct quota *quota);
DEFINE_CLEANUP(struct quota *, quota_free)

/*
 * Fails, with a sentence that gives the key that works, if this key limits less than it was meant
 * to. `claims` says whether Intel's names become claims.
 */
int quota_check_key(const struct quota *quota, size_t index, const struct catalog_view *view,
                    bool claims, struct error *why);

/* The same, only as far as the key was meant for one of a pod's functions. */
int quota_check_pod(const struct quota *quota, size_t index, const struct catalog_view *view,
                    const struct resolution *resolution, struct error *why);
