/* An AcceleratorFunction, an FpgaRegion or an FpgaFunction, reduced to what the resolver needs. */
#pragma once

#include <kubefpga/base/error.h>
#include <kubefpga/base/map.h>
#include <kubefpga/mapping/resource.h>
#include <kubefpga/mapping/shell.h>
#include <kubefpga/mapping/steering.h>

#include <jansson.h>

enum mapping_kind {
    MAPPING_ACCELERATOR_FUNCTION,
    MAPPING_FPGA_REGION,
    MAPPING_FPGA_FUNCTION,
    MAPPING_SHELL, /* no object has this kind, and so no catalog; see shell.h */
};

enum {
    MAPPING_INTEL_KINDS = MAPPING_FPGA_REGION + 1, /* they come first */
    MAPPING_KINDS = MAPPING_FPGA_FUNCTION + 1,     /* of objects */
    MAPPING_MAX_BUILDS = 8,
};

enum mapping_mode {
    MAPPING_MODE_AF,
    MAPPING_MODE_REGION,
    MAPPING_MODE_REGIONDEVEL,
    MAPPING_MODE_FUNCTION, /* of an FpgaFunction */
};

/* What the cluster's Bitstreams leave wanting in an FpgaFunction. */
enum mapping_flaw {
    MAPPING_WHOLE,
    MAPPING_BITSTREAM_MISSING, /* its other builds, if it has any, still serve */
    MAPPING_INTERFACE_CLASH,
};

/* The function that a Bitstream declares. */
struct declared_ids {
    char interface_id[RESOURCE_INTERFACE_ID_SIZE];
    char afu_id[RESOURCE_AFU_ID_SIZE];
    /* Of the build that pods get until the declared one has loaded, where that differs; or "". */
    char earlier_afu_id[RESOURCE_AFU_ID_SIZE];
};

/* What a mapping stands for on the cards of one interface. */
struct mapping_build {
    char interface_id[RESOURCE_INTERFACE_ID_SIZE];
    char afu_id[RESOURCE_AFU_ID_SIZE];         /* "" for an FpgaRegion */
    char earlier_afu_id[RESOURCE_AFU_ID_SIZE]; /* as in struct declared_ids */
    struct resource_name resource;
    struct steering_file file;
    struct warm_label warm; /* "" unless the mode is region or function */
    const char *bitstream;  /* its name; NULL unless the mode is function */
};

/* Immutable and shared by reference count, so any thread may read one that it holds. */
struct mapping {
    _Atomic unsigned references; /* private */
    enum mapping_kind kind : 8;
    enum mapping_mode mode : 8;
    uint8_t build_count; /* 0 if it is invalid; each of Intel's kinds has one */
    enum mapping_flaw flaw : 8;
    const char *name;
    char *problem;     /* NULL, or why it is invalid; then its mode has no meaning */
    char *shortfall;   /* NULL, or the flaw of one that is valid all the same */
    char **bitstreams; /* NULL, or the names in an FpgaFunction's spec, which end with NULL */
    struct mapping_build builds[]; /* best first, and at most one for an interface */
};

/*
 * Reads metadata.name and spec; the kind is an argument because the items of a list may lack it.
 * IDs may be dashed or upper case. Never NULL: a bad spec gives a mapping with a `problem`.
 * An FpgaFunction has no builds until it is joined, which a catalog does.
 */
struct mapping *mapping_from_json(enum mapping_kind kind, const json_t *object);

/* What a shell's mapping name stands for: whole cards, by one build that has no IDs. Or NULL. */
struct mapping *mapping_of_shell(const char *name);

/* Whether no node-level resource can stand for it. */
bool mapping_needs_claims(const struct mapping *mapping);

int mapping_read_bitstream(const json_t *object, struct declared_ids *ids, struct error *err);

/* A new FpgaFunction from one that has `bitstreams`, which are keys to struct declared_ids. */
struct mapping *mapping_join(const struct mapping *function, const struct map *bitstreams);

bool mapping_lists_bitstream(const struct mapping *mapping, const char *name);

/* The build for the cards of an interface, or NULL. */
const struct mapping_build *mapping_find_build(const struct mapping *mapping,
                                               const char *interface_id);

/* Whether it has this mode, and a build that pods may get with these IDs. */
bool mapping_gives(const struct mapping *mapping, enum mapping_mode mode, const char *interface_id,
                   const char *afu_id);

/* Whether one of its builds has this node-level resource. */
bool mapping_has_resource(const struct mapping *mapping, const char *resource);

struct mapping *mapping_retain(struct mapping *mapping);
void mapping_release(struct mapping *mapping);
DEFINE_CLEANUP(struct mapping *, mapping_release)

/* As in an object's `kind`, and the way back, which is false for any other. */
const char *mapping_kind_name(enum mapping_kind kind);
bool mapping_kind_parse(const char *name, enum mapping_kind *kind);

/* What comes before its name in a pod's resources. */
const char *mapping_prefix(const struct mapping *mapping);

/* "af", "region", "regiondevel" or "function". */
const char *mapping_mode_name(enum mapping_mode mode);
