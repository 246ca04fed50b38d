# A pod for a real OFS card that is not root, and passes the restricted Pod Security level. Put your
# OPAE program in place of the image and the command. In mode dra the device nodes are its user's.
# No capability helps such a user, so the container runtime's service needs LimitMEMLOCK=infinity.
apiVersion: v1
kind: Pod
metadata:
  name: ofs-job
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
        - for node in /dev/dfl-port.* /dev/vfio/*; do true <>$node; echo "opened $node"; done
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      resources:
        limits:
          kubefpga.io/compress: 1
          hugepages-2Mi: 32Mi # for buffers above 4 KiB; those above 2 MiB need hugepages-1Gi
          memory: 256Mi # Kubernetes takes huge pages only beside memory or CPU
