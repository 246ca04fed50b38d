/* What the files of the device plugin share. */
#pragma once

#include "pods.h"

#include <kubefpga/deviceplugin/deviceplugin.h>
#include <kubefpga/kubelet/plugins.h>

/* Only `has_offered` changes once it has started. */
struct deviceplugin {
    const struct node *node;
    struct deviceplugin_options options;
    struct pods *pods;
    struct kubelet_plugins *plugins;
    _Atomic bool has_offered;
};

/* holders.c */

/* Both of kubelet's records of who has which FPGA, read one after the other. */
struct kubelet_view {
    struct kubelet_assignments listed;
    bool list_answered;
    struct error list_failure;
    struct kubelet_assignments checkpointed;
    bool checkpoint_read;
    struct error checkpoint_failure;
};

struct kubelet_view kubelet_view_read(const struct deviceplugin *plugin);
void kubelet_view_release(struct kubelet_view *view);
#define AUTO_KUBELET_VIEW __attribute__((cleanup(kubelet_view_release)))

/* Finds out which container kubelet is starting, since its call names only the devices. Blocks. */
int holders_find_claimant(const struct deviceplugin *plugin, const struct kubelet_request *request,
                          struct claim *claim, struct error *err);

/* preference.c: which of the free devices suit the container that is being admitted. */
void preference_choose(void *context, const struct kubelet_choice *choice, bool *chosen);
