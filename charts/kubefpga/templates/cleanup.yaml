{{- define "kubefpga.rules.cleanup" -}}
{{- $fullname := include "kubefpga.fullname" . -}}
ClusterRole:
  # To wait for the daemons, and to leave another release's devices alone.
  - apiGroups: [apps]
    resources: [deployments, daemonsets]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $fullname }}-webhook, {{ include "kubefpga.lateConfigurationName" . }}]
    verbs: [delete]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  - apiGroups: [kubefpga.io]
    resources: [fpgadevices]
    verbs: [list, delete]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaimtemplates, resourceslices]
    verbs: [list, delete]
Role:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $fullname }}-webhook-ca]
    verbs: [get, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kubefpga-controller]
    verbs: [get, delete]
  - apiGroups: [""]
    resources: [pods]
    resourceNames: [{{ $fullname }}-check]
    verbs: [delete]
{{- end }}

{{- if include "kubefpga.hasHooks" . }}
{{- $this := dict "root" . "component" "cleanup" "hook" "post-delete" }}
{{- $rules := include "kubefpga.rules.cleanup" . | fromYaml }}
{{- $args := list (print "--tls-secret=" (include "kubefpga.fullname" .) "-webhook-ca") }}
{{- include "kubefpga.hookAccess" (merge (dict "rules" $rules) $this) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "kubefpga.metadata" $this | nindent 2 }}
  annotations:
    helm.sh/hook: post-delete
    # One that has failed stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      {{- include "kubefpga.hookPodMetadata" $this | nindent 6 }}
    spec:
      {{- include "kubefpga.hookPodSpec" (merge (dict "args" $args) $this) | nindent 6 }}
{{- end }}
