/* What a pod asks of FPGAs: all that the resolver reads, in a few hundred bytes. */
#pragma once

#include <kubefpga/base/error.h>
#include <kubefpga/base/pick_field.h>
#include <kubefpga/mapping/resource.h>

#include <jansson.h>

#define DEMAND_LABEL "kubefpga.io/fpga"
#define DEMAND_ANNOTATION "kubefpga.io/bitstreams"
/* The UID of a new pod that the webhook has admitted, until the API server gives it its own. */
#define DEMAND_ADMITTED_UID "kubefpga-admitted"
#define DEMAND_REGION_VARIABLE "FPGA_REGION_"
#define DEMAND_AFU_VARIABLE "FPGA_AFU_"

enum {
    DEMAND_MAX_CONTAINER_UNITS = 64,
    DEMAND_MAX_POD_UNITS = 1024,
    DEMAND_MAX_VARIABLES = 512, /* in one container */
    DEMAND_MAX_CLAIMS = 64,     /* of a pod, which has one for each function */
};

enum container_kind {
    CONTAINER_INIT,
    CONTAINER_SIDECAR, /* an init container with restartPolicy: Always */
    CONTAINER_APP,
};

/* The count is 0 only for a request that repeats one which has been translated. */
struct demand_item {
    char *name;
    unsigned count;
    bool is_claim; /* then the name is a mapping's, of any kind, and has no prefix */
    char *shell;   /* NULL, or the mapping's name that a resource of AMD's plugin stands for */
};

/* An entry of env that is named FPGA_REGION_n or FPGA_AFU_n. */
struct demand_variable {
    unsigned position; /* in env */
    unsigned number;   /* n */
    bool is_afu;
    bool is_literal;                  /* not valueFrom */
    char value[RESOURCE_AFU_ID_SIZE]; /* "" unless it is literal and could be an ID */
};

struct container_demand {
    char *name;
    enum container_kind kind;
    unsigned position; /* in initContainers or containers */
    unsigned request_count;
    unsigned variable_count;
    unsigned hint_count;
    struct demand_item *requests;      /* resources, with their prefix, and claims; sorted */
    struct demand_variable *variables; /* in the order of env */
    struct demand_item *hints;         /* the mapping names that the annotation gives */
};

/* An entry of the pod's resourceClaims that admission has made. */
struct demand_claim {
    char *name;
    char *mapping;
    unsigned units;
};

/* Refers to nothing outside itself. */
struct pod_demand {
    char *problem; /* NULL, or why the pod is denied whatever the mappings are */
    size_t container_count;
    struct container_demand *containers; /* those that ask for an FPGA, init containers first */
    size_t claim_count;
    struct demand_claim *claims;
    bool as_claims; /* it has a claim, a function or a shell, so its ports come through claims */
    bool reads_shells;
    bool is_of_claim; /* it stands for a ResourceClaim, and the containers for its requests */
};

/*
 * Takes a pod or a pod template, from the API server or as people write them: a limit needs no
 * request, and a count may be a number. Never NULL; bad input gives a `problem`.
 */
struct pod_demand *pod_demand_from_json(const json_t *pod);

/* The same, but the resources of AMD's plugin count too. */
struct pod_demand *pod_demand_with_shells(const json_t *pod);

/* One of a ResourceClaim, with no request yet. */
struct pod_demand *demand_new_of_claim(void);
void demand_add_request(struct pod_demand *demand, const char *request, const char *mapping);

void pod_demand_free(struct pod_demand *demand);
DEFINE_CLEANUP(struct pod_demand *, pod_demand_free)

/* By its name in resourceClaims; or NULL. */
const struct demand_claim *demand_find_claim(const struct pod_demand *demand, const char *name);

/* The name of the mapping that it asks for. */
const char *demand_item_name(const struct demand_item *request);

/* All that pod_demand_from_json() reads. */
extern const struct pick_field demand_fields[];

/* The value of DEMAND_ANNOTATION, parsed; NULL where it is absent or no JSON. */
json_t *demand_read_annotation(const json_t *text);

/* Whether this is an FPGA_REGION_n or an FPGA_AFU_n. */
bool demand_is_pair_variable(const char *name);

/* The key in the pod's spec: "initContainers" or "containers". */
const char *container_kind_list(enum container_kind kind);
