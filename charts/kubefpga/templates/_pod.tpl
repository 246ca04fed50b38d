{{/* What the pods of the three components share. See _helpers.tpl for the argument. */}}

{{- define "kubefpga.podMetadata" -}}
{{- $values := get .root.Values .component -}}
labels:
  {{- include "kubefpga.labels" (merge (dict "labels" $values.podLabels) .) | nindent 2 }}
{{- with $values.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "kubefpga.podSpec" -}}
{{- $values := get .root.Values .component }}
{{- $global := .root.Values.global }}
{{- $affinity := $values.affinity }}
{{- if and (not $affinity) (hasKey $values "replicaCount") }}
{{- $affinity = include "kubefpga.spreadOverNodes" . | fromYaml }}
{{- end }}
{{- $optional := dict
      "affinity" $affinity
      "imagePullSecrets" $global.imagePullSecrets
      "nodeSelector" $values.nodeSelector
      "priorityClassName" ($values.priorityClassName | default $global.priorityClassName)
      "securityContext" $values.securityContext
      "tolerations" $values.tolerations
      "topologySpreadConstraints" $values.topologySpreadConstraints -}}
serviceAccountName: {{ include "kubefpga.serviceAccountName" . }}
enableServiceLinks: false
{{- range $field, $value := $optional }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "kubefpga.spreadOverNodes" -}}
podAntiAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      podAffinityTerm:
        topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels:
            {{- include "kubefpga.selector" . | nindent 12 }}
{{- end }}

{{- define "kubefpga.container" -}}
{{- $values := get .root.Values .component }}
{{- $image := .root.Values.image }}
{{- $version := empty $image.digest | ternary (print ":" $image.tag) (print "@" $image.digest) -}}
image: {{ print $image.repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml $values.resources | nindent 2 }}
securityContext:
  {{- toYaml $values.containerSecurityContext | nindent 2 }}
{{- end }}

{{/* The flags of every daemon. They come last, so that extraArgs win. */}}
{{- define "kubefpga.daemonArgs" -}}
{{- $values := get .root.Values .component -}}
- --health-listen=:{{ $values.healthPort }}
- --log-level={{ .root.Values.global.logLevel }}
- --log-format={{ .root.Values.global.logFormat }}
{{- range $values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{- define "kubefpga.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: health}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 120
livenessProbe:
  httpGet: {path: /healthz, port: health}
  periodSeconds: 20
  timeoutSeconds: 10
readinessProbe:
  httpGet: {path: /readyz, port: health}
  periodSeconds: 3
  timeoutSeconds: 5
{{- end }}
