/*
 * Our names under Dynamic Resource Allocation. A class or a template says only which mapping's name
 * is meant; the namespace of a claim says what that name is. Pure.
 */
#pragma once

#include <stdbool.h>

#define DRA_DRIVER "kubefpga.io"
#define DRA_API_VERSION "resource.k8s.io/v1"

/* Every device has these. A text that is not known is "". */
#define DRA_ATTRIBUTE_VENDOR "vendor"
#define DRA_ATTRIBUTE_MODEL "model"
#define DRA_ATTRIBUTE_INTERFACE "interfaceId"
#define DRA_ATTRIBUTE_FUNCTION "afuId" /* as a mapping names what it holds; only a hint */
#define DRA_ATTRIBUTE_USED_BY "usedBy" /* for any other namespace, that is loaded again */
#define DRA_ATTRIBUTE_RESERVED_FOR "reservedFor"
#define DRA_ATTRIBUTE_CARD "card"            /* unique on the node */
#define DRA_ATTRIBUTE_CARD_PORTS "cardPorts" /* an integer; it counts sick ports too */

/* These are left out where they are not known. */
#define DRA_ATTRIBUTE_SHELL "shell" /* of an Alveo card, as a struct shell */
#define DRA_ATTRIBUTE_NUMA_NODE "numaNode"
#define DRA_ATTRIBUTE_PCIE_ROOT "resource.kubernetes.io/pcieRoot"

/* Begins the names of templates, and those that admission gives a pod's claims. */
#define CLAIM_NAME_PREFIX "kubefpga-"
/* A template's requests have this name, and a number from 1. */
#define CLAIM_REQUEST_PREFIX "port-"

enum {
    CLAIM_MAX_REQUESTS = 32,    /* Kubernetes' limit */
    CLAIM_MAX_NAME_LENGTH = 200 /* of a mapping, so that its class fits in a quota's key */
};

/* A name of the API, or "" for none. */
struct object_name {
    char text[253 + 1];
};

/* Whether an entry of a pod's resourceClaims has a name that admission gives: a number follows. */
bool claim_name_is_ours(const char *name);

/* "<mapping>.kubefpga.io", and the way back. */
struct object_name claim_class_name(const char *mapping);
struct object_name claim_class_mapping(const char *class_name);

/* "kubefpga-<units>-<mapping>", and the way back. `units` may be NULL. */
struct object_name claim_template_name(const char *mapping, unsigned units);
struct object_name claim_template_mapping(const char *template_name, unsigned *units);
