{{- define "kubefpga.rules.check" -}}
ClusterRole:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, daemonsets]
    verbs: [list]
  - apiGroups: [kubefpga.io]
    resources: [fpgadevices]
    verbs: [list]
  - apiGroups: [""]
    resources: [nodes, pods]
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

{{- if .Values.global.rbac.create }}
{{- $this := dict "root" . "component" "check" "hook" "test" }}
{{- $rules := include "kubefpga.rules.check" . | fromYaml }}
{{- include "kubefpga.hookAccess" (merge (dict "rules" $rules) $this) }}
---
apiVersion: v1
kind: Pod
metadata:
  {{- include "kubefpga.metadata" $this | nindent 2 }}
  annotations:
    helm.sh/hook: test
    # It stays, for its log, until the next test or the uninstall.
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "kubefpga.hookPodSpec" $this | nindent 2 }}
{{- end }}
