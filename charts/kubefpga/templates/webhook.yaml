{{- $this := dict "root" . "component" "webhook" }}
{{- $name := include "kubefpga.componentName" $this }}
{{- $values := .Values.webhook }}
{{- $ownCA := eq $values.tls.source "self" }}
{{- $secretPaths := "kubefpga.io/secret-paths" }}
{{- $podMetadata := include "kubefpga.podMetadata" $this | fromYaml }}
{{- $_ := set $podMetadata.labels $secretPaths "true" }}
{{- $olderReplicas := list (print "!" $secretPaths) }}
{{- range $label, $value := include "kubefpga.selector" $this | fromYaml }}
{{- $olderReplicas = append $olderReplicas (print $label "=" $value) }}
{{- end }}
{{- $mounts := $values.extraVolumeMounts | default list }}
{{- $volumes := $values.extraVolumes | default list }}
{{- if not $ownCA }}
{{- $secret := dict "secretName" (include "kubefpga.tlsSecretName" .) }}
{{- $mounts = concat (list (dict "name" "tls" "mountPath" "/etc/kubefpga/tls" "readOnly" true)) $mounts }}
{{- $volumes = concat (list (dict "name" "tls" "secret" $secret)) $volumes }}
{{- end -}}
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
      {{- toYaml $podMetadata | nindent 6 }}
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
            {{- if include "kubefpga.claims" . }}
            - --claims
            {{- end }}
            {{- with include "kubefpga.amdArgs" . }}
            {{- . | nindent 12 }}
            {{- end }}
            - --tuning={{ $values.tuning }}
            - --namespace={{ .Release.Namespace }}
            - --webhook-configuration={{ $name }}
            - --webhook-configuration={{ include "kubefpga.lateConfigurationName" . }}
            - --older-replicas={{ join "," $olderReplicas }}
            {{- if $ownCA }}
            - --tls-secret={{ include "kubefpga.tlsSecretName" . }}
            - --service={{ $name }}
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
          {{- with $mounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $volumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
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
