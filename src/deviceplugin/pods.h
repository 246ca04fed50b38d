/* The pods of this node, as far as the API server has told us. Thread-safe. */
#pragma once

#include "hold.h"

#include <kubefpga/kube/informer.h>
#include <kubefpga/mapping/demand.h>

struct pod {
    struct owner identity;
    bool terminal;
    bool awaits_init_container;
    bool asks_for_fpga;
    bool is_intel_plugin;
    struct pod_demand *unadmitted; /* until kubelet has admitted a pod that asks for an FPGA */
    char created_at[40];
    char near[64]; /* its annotation */
};

struct pods;

/* `changed` is called, on another thread, when a pod that has to do with FPGAs comes or ends. */
struct pods *pods_start(struct kube_client *client, const char *node, void (*changed)(void *),
                        void *context);
void pods_stop(struct pods *pods);

enum pod_state pods_state(struct pods *pods, const char *uid);

/*
 * A UID that the watch has never shown may be of a pod that is gone, or of one so new that only
 * kubelet has heard of it. This asks the API server which, and blocks meanwhile.
 */
void pods_settle(struct pods *pods, const char *uid);

/* Fills in the names from the UID, if the cache has them. */
bool pods_name_owner(struct pods *pods, struct owner *owner);

/* Fills in the UID from the names. It asks the API server, since a name may have been reused. */
int pods_fetch_uid(struct pods *pods, struct owner *owner, struct error *err);

/* Whether any pod may still have to run a plain init container that asks for an FPGA. */
bool pods_await_init_container(struct pods *pods);

/* Whether Intel's FPGA device plugin has a pod here that has not ended, and which. */
bool pods_find_intel_plugin(struct pods *pods, struct owner *found);

/* Each `struct pod` that asks for an FPGA, and that kubelet has yet to take or turn away. */
struct kube_items pods_unadmitted(struct pods *pods);
