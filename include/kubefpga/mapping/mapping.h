/* An AcceleratorFunction or an FpgaRegion, reduced to what the resolver needs. */
#pragma once

#include <kubefpga/base/error.h>
#include <kubefpga/mapping/resource.h>

#include <jansson.h>

enum mapping_kind {
    MAPPING_ACCELERATOR_FUNCTION,
    MAPPING_FPGA_REGION,
};

enum mapping_mode {
    MAPPING_MODE_AF,
    MAPPING_MODE_REGION,
    MAPPING_MODE_REGIONDEVEL,
};

/* What a mapping stands for on the cards of one interface. */
struct mapping_build {
    char interface_id[RESOURCE_INTERFACE_ID_SIZE];
    char afu_id[RESOURCE_AFU_ID_SIZE]; /* "" for an FpgaRegion */
    struct resource_name resource;
    struct warm_label warm; /* "" unless the mode is region */
};

/* Immutable and shared by reference count, so any thread may read one that it holds. */
struct mapping {
    _Atomic unsigned references; /* private */
    enum mapping_kind kind : 8;
    enum mapping_mode mode : 8;
    uint16_t build_count; /* 0 if it is invalid; each of Intel's kinds has one */
    const char *name;
    char *problem; /* NULL, or why it is invalid; then only kind and name have a meaning */
    struct mapping_build builds[]; /* best first, and at most one for an interface */
};

/*
 * Reads metadata.name and spec; the kind is an argument because the items of a list may lack it.
 * IDs may be dashed or upper case. Never NULL: a bad spec gives a mapping with a `problem`.
 */
struct mapping *mapping_from_json(enum mapping_kind kind, const json_t *object);

/* The build for the cards of an interface, or NULL. */
const struct mapping_build *mapping_find_build(const struct mapping *mapping,
                                               const char *interface_id);

/* Whether it has this mode, and a build with these IDs. */
bool mapping_gives(const struct mapping *mapping, enum mapping_mode mode, const char *interface_id,
                   const char *afu_id);

/* Whether one of its builds has this node-level resource. */
bool mapping_has_resource(const struct mapping *mapping, const char *resource);

struct mapping *mapping_retain(struct mapping *mapping);
void mapping_release(struct mapping *mapping);
DEFINE_CLEANUP(struct mapping *, mapping_release)

/* "AcceleratorFunction" or "FpgaRegion". */
const char *mapping_kind_name(enum mapping_kind kind);

/* "af", "region" or "regiondevel". */
const char *mapping_mode_name(enum mapping_mode mode);
