/* Ports as Dynamic Resource Allocation has them, and the one reading of a ResourceClaim. Pure. */
#pragma once

#include <kubefpga/mapping/claim_names.h>
#include <kubefpga/objects/device.h>

extern const struct kube_resource kube_resource_claims;
extern const struct kube_resource kube_resource_claim_templates;
extern const struct kube_resource kube_resource_slices;
extern const struct kube_resource kube_device_classes;

/* A device's name in a slice, or a request's in a claim. */
struct dra_name {
    char text[64];
};

/* "pci-0000-05-00-0-0" for the port 0000:05:00.0-0. A node's pool has the node's name. */
struct dra_name dra_device_name(const char *port_id);

enum {
    DRA_MAX_DEVICES = 32, /* of one claim, by Kubernetes' limit */
};

/* One of our devices that a claim was allocated. */
struct dra_device {
    const char *pool;
    const char *name;
    struct dra_name request; /* as a container names it: without the alternative */
    const char *class_name;  /* of that request, or of the alternative that was chosen */
    bool admin_access;
};

/* Borrows from the object. A text that it does not have is "". */
struct dra_claim {
    const char *namespace;
    const char *name;
    const char *uid;
    bool is_allocated; /* by whichever driver */
    struct dra_device devices[DRA_MAX_DEVICES];
    size_t device_count;
    const json_t *consumers;
};

/* What dra_claim_from_json() reads beside the identity, for kube_target.fields. */
extern const struct pick_field dra_claim_fields[];

struct dra_claim dra_claim_from_json(const json_t *object);

/* The port's entry in the allocation, or NULL. */
const struct dra_device *dra_claim_find(const struct dra_claim *claim, const char *node,
                                        const char *port_id);

struct dra_pod {
    const char *name;
    const char *uid;
};

/* Steps through the pods that it is reserved for, with an index from 0. False at the end. */
bool dra_claim_next_pod(const struct dra_claim *claim, size_t *index, struct dra_pod *pod);
bool dra_claim_is_reserved_for(const struct dra_claim *claim, const char *pod_uid);

/* A pod's condition. Kubelet prepares claims before it makes the sandbox, also after a reboot. */
#define POD_HAS_SANDBOX "PodReadyToStartContainers"

/* The ResourceClaim behind an entry of the pod's resourceClaims; "" until it has been made. */
const char *dra_pod_claim_name(const json_t *pod, const char *entry_name);
