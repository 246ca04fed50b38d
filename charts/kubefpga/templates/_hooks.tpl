{{/*
What the hooks share. Each helper takes "root", "component", which is also the verb, and "hook".
A hook's pod is set up as the controller's are, and has its rights only while it runs.
*/}}

{{/*
Takes the root, and prints "true" if there are hooks. They need roles, and a tool that knows when to
run them: kubectl would run them at once. Such a tool lists the cluster's kinds; plain `helm
template` knows only API versions.
*/}}
{{- define "kubefpga.hasHooks" -}}
{{- if and .Values.global.rbac.create (.Capabilities.APIVersions.Has "batch/v1/Job") }}true{{ end }}
{{- end }}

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

{{/* Also takes "annotations" to add. A service mesh's sidecar, for one, would never let it end. */}}
{{- define "kubefpga.hookPodMetadata" -}}
{{- $controller := .root.Values.controller -}}
labels:
  {{- include "kubefpga.labels" (merge (dict "labels" $controller.podLabels) .) | nindent 2 }}
{{- with merge (dict) (.annotations | default dict) $controller.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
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
    {{- with .root.Values.controller.extraVolumeMounts }}
    volumeMounts:
      {{- toYaml . | nindent 6 }}
    {{- end }}
{{- with .root.Values.controller.extraVolumes }}
volumes:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
