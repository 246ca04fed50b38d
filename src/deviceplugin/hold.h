/*
 * Whether a pod holds a port. Kubelet has no call that gives a device back, so this is inferred.
 * By the records, a port is held from Allocate until its pod has ended and kubelet no longer lists
 * it. Pure.
 */
#pragma once

#include <kubefpga/frontend/pods.h>
#include <kubefpga/kubelet/assignments.h>
#include <kubefpga/port/step.h>

struct hold_evidence {
    int64_t now_ms;
    bool list_answered;
    const struct kubelet_assignment *listed;       /* or NULL */
    const struct kubelet_assignment *checkpointed; /* or NULL */
    enum pod_state checkpointed_state;
    enum pod_state owner_state;
    /* There is no checkpoint, and a pod waits on an init container, which no list shows. */
    bool may_hide_init_container;
};

struct hold hold_update(struct hold hold, const struct hold_evidence *evidence);

/* The holder's name for the port, or NULL. The checkpoint may be stale, so ours comes before it. */
const char *hold_resource(const struct hold_evidence *evidence, const char *recorded);
