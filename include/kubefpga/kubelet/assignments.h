/*
 * Which container kubelet has given each device. No call to a plugin names the pod, and neither
 * of kubelet's two records is complete:
 *
 *  - the pod resources API has names but no UID, and leaves out plain init containers;
 *  - the checkpoint has UIDs but no names, may name pods that have ended, and is not a public API.
 */
#pragma once

#include <kubefpga/base/error.h>
#include <kubefpga/base/map.h>

/* What a record does not say is "". */
struct kubelet_assignment {
    char *resource;
    char *device_id;
    char *namespace;
    char *pod;
    char *pod_uid;
    char *container;
};

/* Start from `{ 0 }`. */
struct kubelet_assignments {
    struct kubelet_assignment *items;
    size_t count;
    struct map pods; /* of the list: "namespace/name" of every pod, with devices or without */
};

/*
 * These add to `out` the devices of resources whose name starts with the prefix. A process that
 * serves devices lists through kubelet_plugins_list().
 */
int kubelet_assignments_list(const char *pod_resources_directory, const char *resource_prefix,
                             struct kubelet_assignments *out, struct error *err);
int kubelet_assignments_read_checkpoint(const char *device_plugin_directory,
                                        const char *resource_prefix,
                                        struct kubelet_assignments *out, struct error *err);

bool kubelet_assignments_has_pod(const struct kubelet_assignments *listed, const char *namespace,
                                 const char *name);

bool kubelet_assignment_same_pod(const struct kubelet_assignment *a,
                                 const struct kubelet_assignment *b);

/* Whether the record gives the device to more than one pod, which a race in kubelet can cause. */
bool kubelet_assignments_is_contested(const struct kubelet_assignments *assignments,
                                      const char *device_id);

/* Takes out, in their order, the devices of resources whose name does not start with the prefix. */
struct kubelet_assignments kubelet_assignments_take_others(struct kubelet_assignments *assignments,
                                                           const char *resource_prefix);

/* The last item takes its place. */
void kubelet_assignments_remove(struct kubelet_assignments *assignments, size_t index);

void kubelet_assignments_release(struct kubelet_assignments *assignments);
