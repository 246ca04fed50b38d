/*
 * ResourceQuotas on FPGAs. Kubernetes counts a pod after admission has renamed its resources, and
 * only under "requests.", so most keys that look right count nothing.
 */
#pragma once

#include <kubefpga/mapping/resolve.h>

struct quota_key {
    char *text;           /* as in spec.hard */
    const char *resource; /* its end, from RESOURCE_PREFIX on */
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

/* Fails, with a sentence that gives the key that works, if this key limits nothing. */
int quota_check_key(const struct quota *quota, size_t index, const struct catalog_view *view,
                    struct error *why);

/* Whether the key was meant to limit one of the pod's functions. */
bool quota_key_concerns(const struct quota_key *key, const struct resolution *resolution);
