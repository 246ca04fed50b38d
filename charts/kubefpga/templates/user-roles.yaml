{{- /* Mappings say what a namespace may load, so its own members can only read them. */}}
{{- if .Values.global.rbac.create }}
{{- $view := list
  (dict "apiGroups" (list "fpga.intel.com") "resources" (list "acceleratorfunctions" "fpgaregions") "verbs" (list "get" "list" "watch"))
  (dict "apiGroups" (list "kubefpga.io") "resources" (list "fpgafunctions" "kerneltunings") "verbs" (list "get" "list" "watch")) }}
{{- $edit := list
  (dict "apiGroups" (list "kubefpga.io") "resources" (list "kerneltunings") "verbs" (list "create" "update" "patch" "delete" "deletecollection")) }}
{{- range $role, $rules := dict "view" $view "edit" $edit }}
{{- $metadata := include "kubefpga.clusterMetadata" (dict "root" $ "component" $role) | fromYaml }}
{{- $_ := set $metadata.labels (print "rbac.authorization.k8s.io/aggregate-to-" $role) "true" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- end }}
