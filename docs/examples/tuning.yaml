# CLBlast's XgemvFastRot on Intel's FPGA emulation device, which runs on a CPU, and the same values
# for any other Intel accelerator. They are those of CLBlast 1.6; 1.5 has none for this device.
apiVersion: kubefpga.io/v1alpha1
kind: KernelTuning
metadata:
  name: fpga-emulation
spec:
  functions:
    - matrix-mult
  entries:
    - kernel: XgemvFastRot
      precision: 32
      vendor: Intel
      type: accelerator
      architecture: default
      device: Intel(R) FPGA Emulation Device
      parameters: {VW3: 8, WGS3: 16, WPT3: 8}
    - kernel: XgemvFastRot
      precision: 32
      vendor: Intel
      type: accelerator
      architecture: default
      device: default
      parameters: {VW3: 8, WGS3: 16, WPT3: 8}
    - kernel: XgemvFastRot
      precision: 3232
      vendor: Intel
      type: accelerator
      architecture: default
      device: Intel(R) FPGA Emulation Device
      parameters: {VW3: 8, WGS3: 16, WPT3: 8}
    - kernel: XgemvFastRot
      precision: 3232
      vendor: Intel
      type: accelerator
      architecture: default
      device: default
      parameters: {VW3: 8, WGS3: 16, WPT3: 8}
