/* The names by which kubefpga's parts find each other's work on nodes. */
#pragma once

#define LABEL_NODE_MODE "kubefpga.io/mode"
#define ANNOTATION_NODE_MODE "fpga.intel.com/device-plugin-mode"

#define MODE_AF "af"
#define MODE_REGION "region"
#define MODE_REGIONDEVEL "regiondevel"
