# Mappings for Intel's programmable acceleration cards and their two loopback test functions,
# nlb0 and nlb3. Apply them in each namespace that may use the cards:
#
#     kubectl apply -n NAMESPACE -f mappings.yaml
#
# BOARD-FUNCTION-orchestrated   any port of that board; kubefpga loads the function
# BOARD-FUNCTION-preprogrammed  a port that already holds the function
---
# Arria 10 GX, acceleration stack (DCP) 1.0
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: arria10.dcp1.0-nlb0-orchestrated
spec:
  mode: region
  interfaceId: ce48969398f05f33946d560708be108a
  afuId: d8424dc4a4a3c413f89e433683f9040b
---
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: arria10.dcp1.0-nlb3-orchestrated
spec:
  mode: region
  interfaceId: ce48969398f05f33946d560708be108a
  afuId: f7df405cbd7acf7222f144b0b93acd18
---
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: arria10.dcp1.0-nlb0-preprogrammed
spec:
  mode: af
  interfaceId: ce48969398f05f33946d560708be108a
  afuId: d8424dc4a4a3c413f89e433683f9040b
---
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: arria10.dcp1.0-nlb3-preprogrammed
spec:
  mode: af
  interfaceId: ce48969398f05f33946d560708be108a
  afuId: f7df405cbd7acf7222f144b0b93acd18
---
# Arria 10 GX, acceleration stack (DCP) 1.1
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: arria10.dcp1.1-nlb0-orchestrated
spec:
  mode: region
  interfaceId: 9926ab6d6c925a68aabca7d84c545738
  afuId: d8424dc4a4a3c413f89e433683f9040b
---
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: arria10.dcp1.1-nlb3-orchestrated
spec:
  mode: region
  interfaceId: 9926ab6d6c925a68aabca7d84c545738
  afuId: f7df405cbd7acf7222f144b0b93acd18
---
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: arria10.dcp1.1-nlb0-preprogrammed
spec:
  mode: af
  interfaceId: 9926ab6d6c925a68aabca7d84c545738
  afuId: d8424dc4a4a3c413f89e433683f9040b
---
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: arria10.dcp1.1-nlb3-preprogrammed
spec:
  mode: af
  interfaceId: 9926ab6d6c925a68aabca7d84c545738
  afuId: f7df405cbd7acf7222f144b0b93acd18
---
# Arria 10 GX, acceleration stack (DCP) 1.2
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: arria10.dcp1.2-nlb0-orchestrated
spec:
  mode: region
  interfaceId: 69528db6eb31577a8c3668f9faa081f6
  afuId: d8424dc4a4a3c413f89e433683f9040b
---
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: arria10.dcp1.2-nlb3-orchestrated
spec:
  mode: region
  interfaceId: 69528db6eb31577a8c3668f9faa081f6
  afuId: f7df405cbd7acf7222f144b0b93acd18
---
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: arria10.dcp1.2-nlb0-preprogrammed
spec:
  mode: af
  interfaceId: 69528db6eb31577a8c3668f9faa081f6
  afuId: d8424dc4a4a3c413f89e433683f9040b
---
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: arria10.dcp1.2-nlb3-preprogrammed
spec:
  mode: af
  interfaceId: 69528db6eb31577a8c3668f9faa081f6
  afuId: f7df405cbd7acf7222f144b0b93acd18
---
# D5005 (Stratix 10 SX)
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: d5005-nlb0-orchestrated
spec:
  mode: region
  interfaceId: bfac4d851ee856fe8c95865ce1bbaa2d
  afuId: d8424dc4a4a3c413f89e433683f9040b
---
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: d5005-nlb3-orchestrated
spec:
  mode: region
  interfaceId: bfac4d851ee856fe8c95865ce1bbaa2d
  afuId: f7df405cbd7acf7222f144b0b93acd18
---
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: d5005-nlb0-preprogrammed
spec:
  mode: af
  interfaceId: bfac4d851ee856fe8c95865ce1bbaa2d
  afuId: d8424dc4a4a3c413f89e433683f9040b
---
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: d5005-nlb3-preprogrammed
spec:
  mode: af
  interfaceId: bfac4d851ee856fe8c95865ce1bbaa2d
  afuId: f7df405cbd7acf7222f144b0b93acd18
