{{/*
What the hooks share. Each helper takes "root", "component", which is also the verb, and "hook".
A hook runs where the controller may, and has its rights only while it runs. So there are no
hooks where the chart may create no roles.
*/}}

{{- define "kubefpga.hookAnnotations" -}}
annotations:
  helm.sh/hook: {{ .hook }}
  helm.sh/hook-weight: "-1"
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}

{{/* Also takes "rules", by kind of role. */}}
{{- define "kubefpga.hookAccess" -}}
{{- $name := include "kubefpga.componentName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kubefpga.metadata" . | nindent 2 }}
  {{- include "kubefpga.hookAnnotations" . | nindent 2 }}
{{- range $kind, $rules := .rules }}
{{- $metadata := eq $kind "Role" | ternary "kubefpga.metadata" "kubefpga.clusterMetadata" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include $metadata $ | nindent 2 }}
  {{- include "kubefpga.hookAnnotations" $ | nindent 2 }}
rules:
  {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include $metadata $ | nindent 2 }}
  {{- include "kubefpga.hookAnnotations" $ | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- end }}
{{- end }}

{{/* Also takes "args", the flags after the verb. */}}
{{- define "kubefpga.hookPodSpec" -}}
{{- $controller := dict "root" .root "component" "controller" }}
{{- $spec := include "kubefpga.podSpec" $controller | fromYaml }}
{{- $_ := set $spec "serviceAccountName" (include "kubefpga.componentName" .) }}
{{- omit $spec "topologySpreadConstraints" | toYaml }}
restartPolicy: Never
containers:
  - name: {{ .component }}
    {{- include "kubefpga.container" $controller | nindent 4 }}
    args:
      - {{ .component }}
      - --namespace={{ .root.Release.Namespace }}
      {{- range .args }}
      - {{ quote . }}
      {{- end }}
    {{- with .root.Values.controller.extraEnv }}
    env:
      {{- toYaml . | nindent 6 }}
    {{- end }}
{{- end }}
