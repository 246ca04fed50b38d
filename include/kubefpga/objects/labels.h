/* The names by which kubefpga's parts find each other's work on nodes. */
#pragma once

#define LABEL_NODE_MODE "kubefpga.io/mode"
#define ANNOTATION_NODE_MODE "fpga.intel.com/device-plugin-mode"

/* Keeps new pods off a node while a device there moves to another resource name. */
#define TAINT_REPROGRAMMING "kubefpga.io/reprogramming"
