/* A plugin for Dynamic Resource Allocation, on one socket that kubelet finds. Thread-safe. */
#pragma once

#include <kubefpga/base/error.h>

struct kubelet_prepared;

/* One claim of a call, and the answer for it. Kubelet shows an error's text to the pod's author. */
struct kubelet_claim {
    const char *namespace;
    const char *name;
    const char *uid;
    struct kubelet_prepared *prepared;
    struct error failure; /* none while it has no text */
};

/* Copies its arguments. `request` is as a container names it. */
void kubelet_claim_add_device(struct kubelet_claim *claim, const char *request, const char *pool,
                              const char *device, const char *cdi_id);

/* Each call has a thread of its own. One call has all that a pod lacks, and both may be repeated.
 */
struct kubelet_dra_handlers {
    void (*prepare)(void *context, struct kubelet_claim *claims, size_t count);
    void (*unprepare)(void *context, const char *claim_uid);
    void (*registered)(void *context); /* at each time, as after kubelet's restart */
    void *context;
};

struct kubelet_dra;

/* It makes no socket yet. `directory` is where kubelet looks for plugins. */
struct kubelet_dra *kubelet_dra_start(const char *directory, const char *driver,
                                      const struct kubelet_dra_handlers *handlers);

/* Makes the socket, unless ours is there. For one thread, again and again. */
void kubelet_dra_listen(struct kubelet_dra *plugin);

/* Fails, and says why, unless kubelet has taken the plugin since the socket was made. */
int kubelet_dra_check(struct kubelet_dra *plugin, struct error *why_not);

/* Waits for running handlers, and removes the socket. */
void kubelet_dra_stop(struct kubelet_dra *plugin);
