/* The pods of this node, as far as the API server has told us. Thread-safe. */
#pragma once

#include "hold.h"

#include <kubefpga/kube/informer.h>

struct pod {
    struct owner identity;
    bool terminal;
    bool awaits_init_container;
    bool asks_for_fpga;
    json_t *unadmitted; /* the object, until kubelet has admitted a pod that asks for an FPGA */
};

struct pods;

/* `changed` is called, on another thread, when a pod that asks for an FPGA comes or ends. */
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

/* Each `struct pod` that asks for an FPGA, and that kubelet has yet to take or turn away. */
struct kube_items pods_unadmitted(struct pods *pods);
