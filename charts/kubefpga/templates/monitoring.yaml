{{- $metrics := dict "root" . "name" (print (include "kubefpga.fullname" .) "-metrics") }}
{{- $usage := .Values.prometheus.usage | default dict }}
{{- with .Values.prometheus.servicemonitor }}
{{- if .enabled }}
{{- $own := dict "app.kubernetes.io/component" "metrics" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "kubefpga.metadata" (merge (dict "labels" $own) $metrics) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "kubefpga.selector" $metrics | nindent 4 }}
  ports:
    - {name: metrics, port: 8081, targetPort: health}
    {{- if $usage.scraper }}
    - {name: usage, port: 8082, targetPort: usage}
    {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "kubefpga.metadata" (merge (dict "labels" .labels) $metrics) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "kubefpga.selector" (dict "root" $ "component" "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval }}
      # The alerts and the dashboard rely on these.
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
          action: replace
        - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          targetLabel: job
          replacement: kubefpga-$1
          action: replace
    {{- if $usage.scraper }}
    - port: usage
      interval: {{ .interval }}
      bearerTokenFile: {{ $usage.tokenFile | default "/var/run/secrets/kubefpga/token" | quote }}
      # A series belongs to the node, so that it goes on under the next agent. That also leaves the
      # labels `namespace` and `pod` to the team.
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node, action: replace}
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance, action: replace}
        - {targetLabel: job, replacement: kubefpga-usage, action: replace}
        - {regex: namespace|pod|container, action: labeldrop}
    {{- end }}
{{- end }}
{{- end }}

{{- with .Values.prometheus.rules }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "kubefpga.metadata" (merge (dict "labels" .labels) $metrics) | nindent 2 }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}

{{- with .Values.grafana.dashboard }}
{{- if .enabled }}
{{- $this := dict "root" $ "component" "dashboard" "labels" .labels }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kubefpga.metadata" $this | nindent 2 }}
data:
  kubefpga.json: |
    {{- $.Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
