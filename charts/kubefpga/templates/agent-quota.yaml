{{- $this := dict "root" . "component" "agent" }}
{{- $priorityClass := include "kubefpga.priorityClassName" $this }}
{{- if hasPrefix "system-" $priorityClass }}
# Some clusters admit a system class outside kube-system only where a quota names it.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "kubefpga.metadata" $this | nindent 2 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ $priorityClass }}]}
{{- end }}
