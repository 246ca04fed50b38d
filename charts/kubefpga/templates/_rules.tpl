{{/* What each component may do: in the whole cluster, and in the release's namespace. */}}

{{- define "kubefpga.rules.webhook" -}}
ClusterRole:
  - apiGroups: [fpga.intel.com]
    resources: [acceleratorfunctions, fpgaregions]
    verbs: [get, list, watch]
  - apiGroups: [kubefpga.io]
    resources: [bitstreams, fpgafunctions]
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
    resources: [fpgapools]
    verbs: [list, watch]
  - apiGroups: [kubefpga.io]
    resources: [bitstreams, fpgafunctions, kerneltunings]
    verbs: [get, list, watch]
  - apiGroups: [kubefpga.io]
    resources: [bitstreams/status, fpgafunctions/status, fpgapools/status, kerneltunings/status]
    verbs: [patch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaimtemplates]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [fpga.intel.com]
    resources: [acceleratorfunctions/status, fpgaregions/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # For a pod whose card has failed: whether its Job would replace it, and to say what is done.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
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
{{- if include "kubefpga.hasDra" .root }}
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch, create, update, delete]
{{- /* Never without the policy that confines it to one annotation. */}}
{{- if .root.Values.agent.admissionPolicy.enabled }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
{{- end }}
{{- end }}
{{- if dig "usage" "scraper" "" .root.Values.prometheus }}
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
{{- end }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
{{- end }}
