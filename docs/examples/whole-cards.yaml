# Whole cards, in mode dra or regiondevel. A pod that has one can load any bitstream at all, so
# apply these only in a namespace whose members you would trust with the node:
#
#     kubectl apply -n NAMESPACE -f whole-cards.yaml
---
# Arria 10 GX, acceleration stack (DCP) 1.0
apiVersion: fpga.intel.com/v2
kind: FpgaRegion
metadata:
  name: arria10.dcp1.0
spec:
  interfaceId: ce48969398f05f33946d560708be108a
---
# Arria 10 GX, acceleration stack (DCP) 1.1
apiVersion: fpga.intel.com/v2
kind: FpgaRegion
metadata:
  name: arria10.dcp1.1
spec:
  interfaceId: 9926ab6d6c925a68aabca7d84c545738
---
# Arria 10 GX, acceleration stack (DCP) 1.2
apiVersion: fpga.intel.com/v2
kind: FpgaRegion
metadata:
  name: arria10.dcp1.2
spec:
  interfaceId: 69528db6eb31577a8c3668f9faa081f6
---
# D5005 (Stratix 10 SX)
apiVersion: fpga.intel.com/v2
kind: FpgaRegion
metadata:
  name: d5005
spec:
  interfaceId: bfac4d851ee856fe8c95865ce1bbaa2d
