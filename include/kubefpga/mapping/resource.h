/* What nodes call a function: the resources that mapping names turn into, and the warm labels. */
#pragma once

#include <stdbool.h>

#define RESOURCE_PREFIX "fpga.intel.com/"
/* Of an FpgaFunction. No node offers such a resource, so it always becomes a claim. */
#define RESOURCE_FUNCTION_PREFIX "kubefpga.io/"

enum {
    RESOURCE_MIN_ID_DIGITS = 8,
    RESOURCE_INTERFACE_ID_SIZE = 32 + 1,
    RESOURCE_AFU_ID_SIZE = 40 + 1, /* an AFU ID, or the hash that stands for one in an AOCX */
};

/* Includes RESOURCE_PREFIX. */
struct resource_name {
    char text[sizeof RESOURCE_PREFIX "af-abc.def." + 50]; /* the longest has an ID and a hash */
};

struct resource_ids {
    char interface_id[RESOURCE_INTERFACE_ID_SIZE];
    char afu_id[RESOURCE_AFU_ID_SIZE]; /* "" in a region's name */
};

/* What follows either prefix, or NULL if the resource has neither. */
const char *resource_bare_name(const char *resource);

/* IDs are lower-case hex digits; resource_af_name() takes 32 of each, or an AOCX's hash of 40. */
struct resource_name resource_af_name(const char *interface_id, const char *afu_id);
struct resource_name resource_region_name(const char *interface_id);

/* True only for a name, prefix included, that one of the two functions above could return. */
bool resource_parse(const char *name, struct resource_ids *ids);

/* True for fpga.intel.com/af-<32 hex digits>, which named a function without its interface. */
bool resource_is_obsolete(const char *name);

#define WARM_LABEL_PREFIX "warm.kubefpga.io/"

/* The node label which says that an idle port there holds a function. */
struct warm_label {
    char text[sizeof WARM_LABEL_PREFIX + 32];
};

/* The prefix, then the first 32 hex digits of the SHA-256 of both IDs' digits run together. */
struct warm_label warm_label(const char *interface_id, const char *afu_id);

/* True only for a key that warm_label() could return. */
bool warm_is_label(const char *key);
