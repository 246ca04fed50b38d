# One function with a build for each of two kinds of card. The URLs, IDs and digests are made up:
# `kubefpga bitstream manifest --function compress` prints these objects for your own files.
apiVersion: kubefpga.io/v1alpha1
kind: Bitstream
metadata:
  name: compress-u55c
spec:
  format: xclbin
  interfaceId: b7ac1abe1e3e1cb686d5a81232452676
  afuId: c0de0000000000000000000000000001
  url: oci://registry.example.com/fpga/compress:u55c
  sha256: 5d41402abc4b2a76b9719d911017c5925d41402abc4b2a76b9719d911017c592
---
apiVersion: kubefpga.io/v1alpha1
kind: Bitstream
metadata:
  name: compress-n6001
spec:
  interfaceId: ce3139c959cf528ca27751c50829797a
  afuId: c0de0000000000000000000000000002
  url: oci://registry.example.com/fpga/compress:n6001
  sha256: 7d793037a0760186574b0282f2f435e77d793037a0760186574b0282f2f435e7
---
apiVersion: kubefpga.io/v1alpha1
kind: FpgaFunction
metadata:
  name: compress
spec:
  bitstreams: [compress-u55c, compress-n6001]
