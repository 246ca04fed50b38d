{{- range $component := list "webhook" "controller" }}
{{- $this := dict "root" $ "component" $component }}
{{- $budget := (get $.Values $component).podDisruptionBudget }}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "kubefpga.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: {{ $budget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "kubefpga.selector" $this | nindent 6 }}
{{- end }}
{{- end }}
