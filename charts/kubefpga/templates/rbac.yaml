{{- range $component := list "webhook" "controller" "agent" }}
{{- $this := dict "root" $ "component" $component }}
{{- $account := include "kubefpga.serviceAccountName" $this }}
{{- with (get $.Values $component).serviceAccount }}
{{- if .create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kubefpga.metadata" (merge (dict "name" $account) $this) | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}

{{- if $.Values.global.rbac.create }}
{{- range $kind, $rules := include (print "kubefpga.rules." $component) $this | fromYaml }}
{{- $metadata := eq $kind "Role" | ternary "kubefpga.metadata" "kubefpga.clusterMetadata" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include $metadata $this | nindent 2 }}
rules:
  {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include $metadata $this | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "kubefpga.componentName" $this }}
subjects:
  - kind: ServiceAccount
    name: {{ $account }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end }}
