# A pod for a real Alveo card that is not root, and passes the restricted Pod Security level. Put an
# image with the node's release of XRT in place of this one, and give your program the file at
# $KUBEFPGA_BITSTREAM as its xclbin.
apiVersion: v1
kind: Pod
metadata:
  name: alveo-job
spec:
  restartPolicy: Never
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: main
      image: localhost/busybox:test
      command:
        - sh
        - -ec
        - |
          for node in /dev/dri/renderD*; do true <>$node; echo "opened $node"; done
          head -c 7 "$KUBEFPGA_BITSTREAM"
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      resources:
        limits:
          kubefpga.io/compress: 1
