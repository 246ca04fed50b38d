/*
 * Whether a pod still runs. One that was deleted by force is gone from the API server and from
 * kubelet's records at once, while its containers have the rest of their grace period. Only the
 * cgroup that kubelet made for it shows them.
 */
#pragma once

#include <stdbool.h>

#define KUBELET_CGROUP_ROOT "/sys/fs/cgroup"

/* Searches the hierarchy, which takes milliseconds. Also true if it lacked the means to look. */
bool kubelet_pod_has_processes(const char *cgroup_root, const char *pod_uid);
