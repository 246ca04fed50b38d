/* Both of kubelet's records of who has which FPGA, read one after the other. */
#pragma once

#include <kubefpga/agent/agent.h>
#include <kubefpga/kubelet/assignments.h>

struct kubelet_view {
    struct kubelet_assignments listed;
    bool list_answered;
    struct error list_failure;
    struct kubelet_assignments checkpointed;
    bool checkpoint_read;
};

struct kubelet_view kubelet_view_read(const struct agent_options *options);
void kubelet_view_release(struct kubelet_view *view);
#define AUTO_KUBELET_VIEW __attribute__((cleanup(kubelet_view_release)))

/* The first that has the device, or NULL. */
const struct kubelet_assignment *kubelet_view_find(const struct kubelet_assignments *assignments,
                                                   const char *device_id);
