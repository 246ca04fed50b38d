nameOverride: ""
fullnameOverride: ""

global:
  # Names, or objects with a name.
  imagePullSecrets: []
  # For each component that has none of its own.
  priorityClassName: ""
  # Added to every object.
  commonLabels: {}
  # debug, info, warning or error
  logLevel: info
  # text or json
  logFormat: text
  rbac:
    # Without the roles, the hooks of helm test and helm uninstall are left out too.
    create: true

# What `make image` builds. Push it to your registry, or load it into each node.
image:
  repository: localhost/kubefpga
  # If empty, as in the packaged chart, it is the chart's appVersion.
  tag: dev
  # sha256:...; it overrides the tag.
  digest: ""
  pullPolicy: IfNotPresent

crds:
  # Install and upgrade the CRDs. One that exists outside this release is left as it is.
  enabled: true
  # Keep the CRDs on uninstall. Deleting a CRD deletes every mapping of its kind.
  keep: true

# Prefer nodes and ports that already hold a pod's function.
warmPlacement: true

amd:
  # Give pods that were written for AMD's device plugin a whole Alveo card, on nodes in mode dra.
  # Such a pod can load anything.
  pluginNames: false
  # The namespaces whose pods may use those names. With none, all may, as under that plugin.
  namespaces: []
  # The node's folder in which the agent finds the files that clear an Alveo's memory, below
  # kubefpga/ and xilinx/. With "" none is mounted, and each Alveo stays with its first namespace.
  optDir: /opt

# How agents fetch and check the files that Bitstreams name. Proxies go in agent.extraEnv.
delivery:
  # P-256 keys in PEM. With any, only files that one of them has signed are loaded.
  publicKeys: []
  # PEM certificates to trust for downloads.
  caBundle: ""
  # An existing Secret in this namespace, with credentials by host.
  credentialsSecret: ""
  # Names of kubernetes.io/dockerconfigjson Secrets in this namespace, for oci:// URLs.
  pullSecrets: []
  # The largest file that is downloaded.
  maxMiB: 1024
  # How long a download may stand still before it is tried again.
  stallTimeout: 30s

webhook:
  replicaCount: 2
  # Private GKE clusters let the API server reach 10250 only. With hostNetwork, kubelet has that.
  securePort: 9443
  # Serves /healthz, /readyz and /metrics.
  healthPort: 8081
  # For clusters whose API server cannot reach pods. Needs a node for each replica.
  hostNetwork: false
  # How long the API server waits for an answer before it refuses the pod.
  timeoutSeconds: 10
  # How long a stopping replica goes on serving, while its Service stops sending to it.
  shutdownDelay: 5s
  # Give containers their KernelTunings in KUBEFPGA_TUNING.
  tuning: true
  # Whether fpga.intel.com/ names become claims, which only nodes in mode dra serve. With null, they
  # do if agent.mode is dra.
  claims: null
  # ValidatingAdmissionPolicies that let it change only its CA, caBundles and paths, and that refuse
  # a pod whose request was not translated.
  admissionPolicy:
    enabled: true
  mutatingWebhookConfiguration:
    namespaceSelector: {}
    annotations: {}
  tls:
    # self: the webhook makes and renews its own CA and certificate.
    # certManager: cert-manager issues the certificate and injects the CA.
    # secret: you provide secretName and caBundle.
    source: self
    # A kubernetes.io/tls Secret for the name <fullname>-webhook.<namespace>.svc.
    secretName: ""
    # The PEM certificate of its CA. Leave it empty if another tool injects it.
    caBundle: ""
    certManager:
      # {name, kind, group}. Without it the chart makes a CA Issuer.
      issuerRef: {}
  resources:
    requests:
      cpu: 20m
      memory: 32Mi
    limits:
      memory: 256Mi
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  # Without one, replicas prefer different nodes.
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  networkPolicy:
    # Closes every port of the pods but those that they serve.
    enabled: false
  topologySpreadConstraints: []
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
  containerSecurityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]

controller:
  # One leads and the others stand by.
  replicaCount: 2
  # ValidatingAdmissionPolicies that let it change only kubefpga's labels and taint of a Node, and
  # evict only FPGA pods that have a controller. One keeps new pods out of a claim whose card is
  # cordoned or has failed.
  admissionPolicy:
    enabled: true
  healthPort: 8081
  # The pods of helm test and helm uninstall have these too.
  resources:
    requests:
      cpu: 20m
      memory: 64Mi
    limits:
      memory: 512Mi
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  networkPolicy:
    enabled: false
  topologySpreadConstraints: []
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
  containerSecurityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]

agent:
  # dra: for new installs. It serves FpgaFunctions and every card, and needs Kubernetes 1.34.
  # The other three are a device plugin, for Intel's cards and mappings.
  # af: offer the functions that the cards already hold.
  # region: offer ports, and load the function that a pod asks for.
  # regiondevel: offer whole cards, which pods program themselves.
  # The node annotation fpga.intel.com/device-plugin-mode overrides it.
  mode: af
  # The bitstream store on each node.
  storeDir: /srv/intel.com/fpga
  # Kubelet's folder for device plugins.
  devicePluginDir: /var/lib/kubelet/device-plugins
  # Kubelet's folder for the pod resources API. Some distributions move only this one.
  podResourcesDir: /var/lib/kubelet/pod-resources
  # For mode dra, kubelet's folder for DRA drivers. Empty: plugins_registry beside podResourcesDir.
  pluginRegistryDir: ""
  # For mode dra, a folder in which the container runtime looks for CDI files.
  cdiDir: /var/run/cdi
  # For mode dra, where the agent asks the container runtime whether it has CDI on, and whether a
  # container holds up a reset. With "", its folder is not mounted, and containerd 1 cannot serve
  # that mode.
  runtimeSocket: /run/containerd/containerd.sock
  # What the agent remembers while it restarts. It should be emptied at boot.
  stateDir: /run/kubefpga-agent
  # Load a function afresh when its port passes to a pod of another namespace.
  reloadBetweenNamespaces: true
  # Reset a disabled card once no container runs on it, at most three times an hour.
  autoReset: true
  # For teams that trust each other: hand a card to another namespace with its memory as it is.
  shareCardMemory: false
  # Offer ports that no IOMMU confines. Their functions can read and write all of the node's memory.
  allowWithoutIommu: false
  # For an OFS image that is no reference image: the PCI functions that a load replaces, by interface
  # ID, as in {<interface ID>: [vf0, vf1]}. Pods get all of them, so never name a static one.
  ofsRegions: {}
  # How long after a pod an FpgaPool may load its port.
  poolIdleTime: 10s
  # An NCCL or RCCL topology file, for what a virtual machine hides. Set at most one.
  topology:
    # The file's text, as from --set-file.
    xml: ""
    # The file's path on each node.
    hostPath: ""
  # A ValidatingAdmissionPolicy that lets each agent write only its own node's FpgaDevices.
  admissionPolicy:
    enabled: true
  emulate:
    # A list of {vendor, ofs, shell, interfaceId, afuId, pciPath, numaNode}, for demos and tests.
    # Each node then offers these emulated cards, and none of its real ones. Only interfaceId is
    # required. The vendor is intel, for a PAC unless ofs is true; or amd, which may name a shell.
    cards: []
    # Where on each node the emulated cards are kept.
    rootDir: /run/kubefpga-emulated
  # Saves a pod address on each node. The node must then have healthPort free.
  hostNetwork: false
  healthPort: 8081
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
    limits:
      memory: 1Gi
  nodeSelector:
    kubernetes.io/os: linux
  # Nodes with cards are often tainted, and the agent idles on a node that has none.
  tolerations:
    - operator: Exists
  affinity: {}
  # Without this or the global one it is system-node-critical, since no FPGA pod starts without it.
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  networkPolicy:
    enabled: false
  securityContext:
    runAsUser: 0
    runAsGroup: 0
  containerSecurityContext:
    # Less cannot open a card's management device.
    privileged: true
    readOnlyRootFilesystem: true

prometheus:
  # Scrapes every pod. It needs the Prometheus operator's CRDs.
  servicemonitor:
    enabled: false
    interval: 30s
    labels: {}
  # Which team has held which card, for the one scraper that is named here.
  usage:
    # Its service account, as NAMESPACE/NAME. With none, nothing is counted or served.
    scraper: ""
    # Where the ServiceMonitor has Prometheus read its token, for the audience kubefpga.io/usage.
    tokenFile: /var/run/secrets/kubefpga/token
    # Of each agent.
    port: 8082
  # The alerts, as a PrometheusRule, which needs them too.
  rules:
    enabled: false
    labels: {}

grafana:
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
