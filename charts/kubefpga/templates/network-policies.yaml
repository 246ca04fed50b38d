{{- range $component := list "webhook" "controller" "agent" }}
{{- $this := dict "root" $ "component" $component }}
{{- if (get $.Values $component).networkPolicy.enabled }}
---
# It limits ports and not peers, since no selector can name the API server.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "kubefpga.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "kubefpga.selector" $this | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: health
        {{- if eq $component "webhook" }}
        - port: https
        {{- end }}
        {{- if and (eq $component "agent") (dig "usage" "scraper" "" $.Values.prometheus) }}
        - port: usage
        {{- end }}
  egress:
    - {}
{{- end }}
{{- end }}
