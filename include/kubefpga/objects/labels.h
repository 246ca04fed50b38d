/* The names by which kubefpga's parts find each other's work. */
#pragma once

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/steering.h>

#define CONTROLLER_LEASE "kubefpga-controller"

/* Of the DeviceClasses and ResourceClaimTemplates that it keeps. */
#define LABEL_MANAGED_BY "app.kubernetes.io/managed-by"
#define MANAGED_BY_CONTROLLER "kubefpga-controller"

#define LABEL_NODE_MODE "kubefpga.io/mode"
#define ANNOTATION_NODE_MODE "fpga.intel.com/device-plugin-mode"

/* Keeps new pods off a node while a device there moves to another resource name. */
#define TAINT_REPROGRAMMING "kubefpga.io/reprogramming"

/* Whether the controller keeps this label of a node, and so may remove it. */
static inline bool label_is_ours(const char *key)
{
    return text_equal(key, LABEL_NODE_MODE) || warm_is_label(key) || steering_is_node_label(key);
}
