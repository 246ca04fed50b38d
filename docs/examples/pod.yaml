# Asks for a function of mappings.yaml by Intel's name. On an emulated card it prints its AFU ID.
apiVersion: v1
kind: Pod
metadata:
  name: loopback
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: localhost/busybox:test
      command: [sh, -c, cat /run/kubefpga/ports/*/afu_id]
      resources:
        limits:
          fpga.intel.com/arria10.dcp1.2-nlb3-orchestrated: 1
