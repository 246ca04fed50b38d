# A pod for a real PAC card, as root. Put your OPAE program in place of the image and the command.
apiVersion: v1
kind: Pod
metadata:
  name: pac-job
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: localhost/busybox:test
      command:
        - sh
        - -ec
        - for node in /dev/dfl-port.*; do true <>$node; echo "opened $node"; done
      securityContext:
        capabilities:
          add: [IPC_LOCK] # DMA buffers count as locked memory
      resources:
        limits:
          kubefpga.io/compress: 1
          hugepages-2Mi: 32Mi # for buffers above 4 KiB; those above 2 MiB need hugepages-1Gi
          memory: 256Mi # Kubernetes takes huge pages only beside memory or CPU
