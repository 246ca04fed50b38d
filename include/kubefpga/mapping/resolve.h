/* The resolver: which functions a pod's containers get, given its namespace's mappings. Pure. */
#pragma once

#include <kubefpga/mapping/catalog.h>
#include <kubefpga/mapping/demand.h>

/* The code of a denial. */
enum resolve_denial {
    RESOLVE_BAD_POD = 1, /* the pod is at fault */
    RESOLVE_UNMAPPED,    /* a mapping is missing or unusable, so a fresher view could cure it */
};

/* `count` devices through one mapping. */
struct resolved_function {
    const struct mapping *mapping;
    const struct mapping_build *build; /* its first, which for Intel's kinds is the only one */
    unsigned count;
};

struct resolved_container {
    const struct container_demand *demand; /* has its name and kind */
    enum mapping_mode mode; /* the one of Intel's modes that it uses, if any; else function */
    /* By interface ID, AFU ID and name: in region mode, the order of FPGA_AFU_n. */
    struct resolved_function *functions;
    size_t function_count;
    unsigned variables_used; /* how many of its variables chose a function for a region-… unit */
};

/* Borrows from the demand and the view, which must outlive it. Start from `{ 0 }`. */
struct resolution {
    struct resolved_container *containers; /* one for each of the demand's, in its order */
    size_t container_count;
    struct mapping **shells; /* private: the mappings that no view holds */
    size_t shell_count;
    bool as_claims; /* as in the demand */
};

/* On a denial returns -1, with an enum resolve_denial and a sentence for the pod's author. */
int resolve_pod(const struct pod_demand *demand, const struct catalog_view *view,
                struct resolution *out, struct error *denial);

/* Whether a resource is a node-level name here, and not that of a mapping. */
bool resolve_is_node_level(const struct catalog_view *view, const char *resource,
                           struct resource_ids *ids);

/* The usable mapping that has this name, which has no prefix; or NULL. */
const struct mapping *resolve_name(const struct catalog_view *view, const char *name);

/* The same for a name that has been resolved, which may be a shell's. */
const struct mapping *resolution_find_mapping(const struct resolution *resolution,
                                              const struct catalog_view *view, const char *name);

/* NULL if the pod has no container of that name that asks for an FPGA. */
const struct resolved_container *resolution_find(const struct resolution *resolution,
                                                 const char *container_name);

void resolution_release(struct resolution *resolution);
#define AUTO_RESOLUTION __attribute__((cleanup(resolution_release)))
