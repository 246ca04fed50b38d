/*
 * Which pod holds a port that goes to claims. It is held from the moment that the scheduler sends a
 * pod with its allocation, until no pod of that claim has a process left.
 *
 * Kubelet prepares a claim once, and gives the port to any further pod of the claim without a
 * call. So while the claim is prepared, the hold passes from pod to pod. Pure.
 */
#pragma once

#include <kubefpga/frontend/survey.h>
#include <kubefpga/objects/dra.h>

enum use_state {
    USE_LIVE,
    USE_OUTSTAYING, /* the pod is gone, as after a forced deletion, but has processes */
    USE_JUST_ENDED, /* kubelet may not have let go of its claim yet */
};

/* A pod of this node, and one of its claims that has ports here. */
struct claim_use {
    struct owner user; /* without a claim where the pod is too large to tell which it has */
    enum use_state state;
    bool is_reserved; /* for this pod, so that the allocation stays as it is */
    bool has_admin_access;
    enum reason last_failure; /* of Prepare */
    enum activity activity;   /* of the pod; asked only while a port awaits a reset */
    struct allocated_port {
        struct dra_name device;
        struct dra_name request;
    } ports[DRA_MAX_DEVICES];
    size_t port_count;
};

/* Start from `{ 0 }`. */
struct claim_uses {
    struct claim_use *items; /* the caller frees it */
    size_t count;
    bool is_complete; /* every pod of the node has been looked at */
};

bool claim_use_has_port(const struct claim_use *use, const char *port_id);

/*
 * Reports on each port that goes to claims, and on any without a record that the device plugin's
 * survey has found free. `owner_remains` says for each port whether its owner may still have
 * processes, or start some.
 */
void hold_report(const struct claim_uses *uses, const bool *owner_remains,
                 const struct verdict *hindrance, struct survey *survey);
