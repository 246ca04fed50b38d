{{- /* Helm never upgrades a chart's crds/ folder, so these are templates. */}}
{{- if .Values.crds.enabled }}
{{- range $path, $_ := .Files.Glob "crd-sources/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if not (include "kubefpga.crdIsForeign" (dict "root" $ "name" $crd.metadata.name)) }}
{{- $metadata := dict "labels" (include "kubefpga.labels" (dict "root" $) | fromYaml) }}
{{- if $.Values.crds.keep }}
{{- $_ := set $metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- end }}
---
{{ merge $crd (dict "metadata" $metadata) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
