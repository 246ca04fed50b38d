# One function with a build for each of two kinds of card. The URLs and digests are made up:
# `kubefpga bitstream manifest --function compress` prints these objects for your own files.
apiVersion: kubefpga.io/v1alpha1
kind: Bitstream
metadata:
  name: compress-d5005
spec:
  interfaceId: bfac4d851ee856fe8c95865ce1bbaa2d
  afuId: c0de0000000000000000000000000001
  url: oci://registry.example.com/fpga/compress:d5005
  sha256: 5d41402abc4b2a76b9719d911017c5925d41402abc4b2a76b9719d911017c592
---
apiVersion: kubefpga.io/v1alpha1
kind: Bitstream
metadata:
  name: compress-arria10
spec:
  interfaceId: 69528db6eb31577a8c3668f9faa081f6
  afuId: c0de0000000000000000000000000002
  url: oci://registry.example.com/fpga/compress:arria10
  sha256: 7d793037a0760186574b0282f2f435e77d793037a0760186574b0282f2f435e7
---
apiVersion: kubefpga.io/v1alpha1
kind: FpgaFunction
metadata:
  name: compress
spec:
  bitstreams: [compress-d5005, compress-arria10]
