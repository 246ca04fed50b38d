{{- $this := dict "root" . "component" "webhook" }}
{{- $name := include "kubefpga.componentName" $this }}
{{- $values := .Values.webhook }}
{{- $ownCA := eq $values.tls.source "self" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kubefpga.metadata" $this | nindent 2 }}
spec:
  replicas: {{ $values.replicaCount }}
  {{- if $values.hostNetwork }}
  # A new pod may need the node of the one it replaces, for its ports.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels:
      {{- include "kubefpga.selector" $this | nindent 6 }}
  template:
    metadata:
      {{- include "kubefpga.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "kubefpga.podSpec" $this | nindent 6 }}
      {{- if $values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      containers:
        - name: webhook
          {{- include "kubefpga.container" $this | nindent 10 }}
          args:
            - webhook
            - --listen=:{{ $values.securePort }}
            - --shutdown-delay={{ $values.shutdownDelay }}
            - --warm-placement={{ .Values.warmPlacement }}
            - --tuning={{ $values.tuning }}
            {{- if $ownCA }}
            - --tls-secret={{ include "kubefpga.tlsSecretName" . }}
            - --namespace={{ .Release.Namespace }}
            - --service={{ $name }}
            - --webhook-configuration={{ $name }}
            {{- else }}
            - --tls-cert=/etc/kubefpga/tls/tls.crt
            - --tls-key=/etc/kubefpga/tls/tls.key
            {{- end }}
            {{- include "kubefpga.daemonArgs" $this | nindent 12 }}
          {{- with $values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: https, containerPort: {{ $values.securePort }}}
            - {name: health, containerPort: {{ $values.healthPort }}}
          {{- include "kubefpga.probes" $this | nindent 10 }}
      {{- if not $ownCA }}
          volumeMounts:
            - {name: tls, mountPath: /etc/kubefpga/tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ include "kubefpga.tlsSecretName" . }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "kubefpga.metadata" $this | nindent 2 }}
spec:
  selector:
    {{- include "kubefpga.selector" $this | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
