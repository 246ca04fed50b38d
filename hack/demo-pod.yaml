# The pod of the demo. It asks for a function by the name that docs/examples/mappings.yaml gives it.
apiVersion: v1
kind: Pod
metadata:
  name: loopback
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: localhost/busybox:test
      command: [sh, -c, 'echo "my port holds AFU $(cat /run/kubefpga/ports/*/afu_id)"']
      resources:
        limits:
          fpga.intel.com/arria10.dcp1.2-nlb3-orchestrated: 1
