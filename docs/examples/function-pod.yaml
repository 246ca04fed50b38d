# The pod of `make demo`. It asks for an FpgaFunction, such as that of function.yaml.
apiVersion: v1
kind: Pod
metadata:
  name: job
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: localhost/busybox:test
      command:
        - sh
        - -c
        - |
          echo "my port holds AFU $(cat /run/kubefpga/ports/*/afu_id)"
          echo "its vendor is $KUBEFPGA_VENDOR, and its file $(sha256sum "$KUBEFPGA_BITSTREAM")"
          trap exit TERM
          sleep 600 & wait
      resources:
        limits:
          kubefpga.io/compress: 1
