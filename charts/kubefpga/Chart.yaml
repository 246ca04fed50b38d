apiVersion: v2
name: kubefpga
description: Lets pods ask for FPGA functions by name, and loads them before the pods start
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
keywords: [fpga, dra, device-plugin, accelerator]
annotations:
  artifacthub.io/license: Apache-2.0
  licenses: Apache-2.0
