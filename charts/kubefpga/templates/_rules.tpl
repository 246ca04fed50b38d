{{/* What each component may do: in the whole cluster, and in the release's namespace. */}}

{{- define "kubefpga.rules.webhook" -}}
ClusterRole:
  - apiGroups: [fpga.intel.com]
    resources: [acceleratorfunctions, fpgaregions]
    verbs: [get, list, watch]
{{- if .root.Values.webhook.tuning }}
  - apiGroups: [kubefpga.io]
    resources: [kerneltunings]
    verbs: [get, list, watch]
{{- end }}
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames:
      - {{ include "kubefpga.componentName" . }}
      - {{ include "kubefpga.lateConfigurationName" .root }}
    verbs: [list, watch, update]
Role:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
{{- if eq .root.Values.webhook.tls.source "self" }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "kubefpga.tlsSecretName" .root }}]
    verbs: [list, watch, update]
  # RBAC cannot limit creation to a name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
{{- end }}
{{- end }}

{{- define "kubefpga.rules.controller" -}}
ClusterRole:
  - apiGroups: [fpga.intel.com]
    resources: [acceleratorfunctions, fpgaregions]
    verbs: [get, list, watch]
  - apiGroups: [kubefpga.io]
    resources: [fpgadevices]
    verbs: [list, watch, patch]
  - apiGroups: [kubefpga.io]
    resources: [bitstreams, fpgapools]
    verbs: [list, watch]
  - apiGroups: [kubefpga.io]
    resources: [kerneltunings]
    verbs: [get, list, watch]
  - apiGroups: [kubefpga.io]
    resources: [bitstreams/status, fpgapools/status, kerneltunings/status]
    verbs: [patch]
  - apiGroups: [fpga.intel.com]
    resources: [acceleratorfunctions/status, fpgaregions/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
Role:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kubefpga-controller]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
{{- end }}

{{- define "kubefpga.rules.agent" -}}
ClusterRole:
  - apiGroups: [kubefpga.io]
    resources: [fpgadevices]
    verbs: [list, watch, create]
  - apiGroups: [kubefpga.io]
    resources: [bitstreams]
    verbs: [list, watch]
  - apiGroups: [kubefpga.io]
    resources: [fpgadevices/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
{{- end }}
