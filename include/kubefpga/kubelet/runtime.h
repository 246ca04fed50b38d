/* What the agent asks the node's container runtime. */
#pragma once

#include <kubefpga/base/error.h>

/* One that does not read CDI files starts a container without its devices, and reports nothing. */
enum runtime_cdi {
    RUNTIME_CDI_UNKNOWN, /* the runtime has not answered */
    RUNTIME_CDI_ON,
    RUNTIME_CDI_OFF,
    RUNTIME_CDI_ABSENT, /* containerd before 1.7 */
};

/* Asks for the runtime's settings, as `crictl info` does. `err` says why they are unknown. */
enum runtime_cdi runtime_ask_cdi(const char *socket_path, struct error *err);

/*
 * Fails, with what to set, unless containers would get their devices. `version` is the Node's
 * containerRuntimeVersion, which decides for a runtime that has not answered. Pure.
 */
int runtime_check_cdi(enum runtime_cdi answer, const char *version, struct error *err);

/* How many of the pod's containers run or are about to, or -1. Its sandbox is not one of them. */
int runtime_count_containers(const char *socket_path, const char *pod_uid, struct error *err);
