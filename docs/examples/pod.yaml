# Asks for a function of mappings.yaml. In `make demo KEEP=1` it prints its port's AFU ID.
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
