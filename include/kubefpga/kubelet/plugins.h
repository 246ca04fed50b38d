/*
 * Device plugins, one for each resource name, kept registered through kubelet's restarts.
 * Thread-safe.
 */
#pragma once

#include <kubefpga/base/caller.h>
#include <kubefpga/kubelet/assignments.h>

struct kubelet_device {
    const char *resource;
    const char *id;
    bool healthy;
    int numa_node; /* -1: not known */
};

/* The devices of one container, all of one resource. */
struct kubelet_request {
    const char *resource;
    const char *const *ids;
    size_t count;
    const struct caller *caller; /* kubelet, which may give up */
};

/* The devices that kubelet could give a container, some of which it has settled on already. */
struct kubelet_choice {
    struct kubelet_request available;
    struct kubelet_request required; /* among the available */
    size_t size;
};

/* What a container is given. Each of these copies its arguments. */
struct kubelet_allocation;
void kubelet_allocation_add_variable(struct kubelet_allocation *allocation, const char *name,
                                     const char *value);
void kubelet_allocation_add_node(struct kubelet_allocation *allocation, const char *host_path,
                                 const char *container_path);
void kubelet_allocation_add_read_only_mount(struct kubelet_allocation *allocation,
                                            const char *host_path, const char *container_path);

/* Each call has a thread of its own. Kubelet shows an error's text to the pod's author. */
struct kubelet_handlers {
    /* Sets chosen[i] for the available devices that it prefers; with none, kubelet chooses. */
    void (*prefer)(void *context, const struct kubelet_choice *choice, bool *chosen);
    int (*allocate)(void *context, const struct kubelet_request *request,
                    struct kubelet_allocation *allocation, struct error *err);
    int (*pre_start)(void *context, const struct kubelet_request *request, struct error *err);
    /* Optional, and on the registrar's thread: kubelet_plugins_check_resource() has news. */
    void (*registration_changed)(void *context);
    void *context;
};

struct kubelet_plugins;

/* Sockets are named "<name>-<hash of the resource>.sock". Returns NULL on failure. */
struct kubelet_plugins *kubelet_plugins_start(const char *directory, const char *name,
                                              const struct kubelet_handlers *handlers,
                                              struct error *err);

/* Replaces all that is offered. A resource that is no longer named is soon unregistered. */
void kubelet_plugins_offer(struct kubelet_plugins *plugins, const struct kubelet_device *devices,
                           size_t count);

/* Fails, and says why, unless kubelet is watching every resource that no rival has taken. */
int kubelet_plugins_check(struct kubelet_plugins *plugins, struct error *err);

/* Fails, and says why, unless the resource is registered with kubelet. */
int kubelet_plugins_check_resource(struct kubelet_plugins *plugins, const char *resource,
                                   struct error *err);

/* As kubelet_assignments_list(), but never while kubelet allocates: not for that handler. */
int kubelet_plugins_list(struct kubelet_plugins *plugins, const char *pod_resources_directory,
                         const char *resource_prefix, struct kubelet_assignments *out,
                         struct error *err);

/* Waits for running handlers. */
void kubelet_plugins_stop(struct kubelet_plugins *plugins);
