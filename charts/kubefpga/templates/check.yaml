{{- define "kubefpga.rules.check" -}}
ClusterRole:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, daemonsets]
    verbs: [list]
  - apiGroups: [kubefpga.io]
    resources: [fpgadevices, bitstreams, fpgafunctions, fpgapools, kerneltunings]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list]
  - apiGroups: [fpga.intel.com]
    resources: [acceleratorfunctions, fpgaregions]
    verbs: [list]
  - apiGroups: [""]
    resources: [nodes, pods, resourcequotas]
    verbs: [list]
Role:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kubefpga-controller]
    verbs: [get]
  # A Role reaches its own Namespace object, and no other.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # RBAC cannot limit creation to dry runs.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
{{- end }}

{{- if include "kubefpga.hasHooks" . }}
{{- $this := dict "root" . "component" "check" "hook" "test" }}
{{- $rules := include "kubefpga.rules.check" . | fromYaml }}
{{- include "kubefpga.hookAccess" (merge (dict "rules" $rules) $this) }}
{{- $annotations := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
---
# It stays, for its log, until the next test or the uninstall.
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "kubefpga.componentName" $this }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "kubefpga.hookPodMetadata" (merge (dict "annotations" $annotations) $this) | nindent 2 }}
spec:
  {{- include "kubefpga.hookPodSpec" $this | nindent 2 }}
{{- end }}
