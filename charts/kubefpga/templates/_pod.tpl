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
{{- $pullSecrets := list }}
{{- range $global.imagePullSecrets }}
{{- $pullSecrets = append $pullSecrets (kindIs "string" . | ternary (dict "name" .) .) }}
{{- end }}
{{- $optional := dict
      "affinity" $affinity
      "imagePullSecrets" $pullSecrets
      "nodeSelector" $values.nodeSelector
      "priorityClassName" (include "kubefpga.priorityClassName" .)
      "securityContext" $values.securityContext
      "tolerations" $values.tolerations
      "topologySpreadConstraints" $values.topologySpreadConstraints -}}
serviceAccountName: {{ include "kubefpga.serviceAccountName" . | quote }}
enableServiceLinks: false
{{- range $field, $value := $optional }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "kubefpga.priorityClassName" -}}
{{- $own := (get .root.Values .component).priorityClassName }}
{{- $fallback := eq .component "agent" | ternary "system-node-critical" "" }}
{{- $own | default .root.Values.global.priorityClassName | default $fallback }}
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

{{/* Helm reads a number in a file as a float, which makes 1.10 into 1.1, and 2.0 into 2. */}}
{{- define "kubefpga.imageTag" -}}
{{- $tag := .Values.image.tag }}
{{- if kindIs "float64" $tag }}
{{- if or (ne $tag (floor $tag)) (lt $tag 10.0) (ge $tag 1e15) }}
{{- fail (print "image.tag was read as the number " $tag ", which may not be what you wrote: put it in quotes") }}
{{- end }}
{{- $tag = int64 $tag }}
{{- end }}
{{- eq (print $tag) "" "<nil>" | ternary .Chart.AppVersion $tag }}
{{- end }}

{{- define "kubefpga.container" -}}
{{- $values := get .root.Values .component }}
{{- $image := .root.Values.image }}
{{- $tag := include "kubefpga.imageTag" .root }}
{{- $version := empty $image.digest | ternary (print ":" $tag) (print "@" $image.digest) -}}
image: {{ print $image.repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml $values.resources | nindent 2 }}
securityContext:
  {{- toYaml $values.containerSecurityContext | nindent 2 }}
{{- end }}

{{/*
A global value, by "key", that must be one of "choices". Under a parent chart any other is meant for
another subchart, and the first choice stands in.
*/}}
{{- define "kubefpga.globalChoice" -}}
{{- $value := get .root.Values.global .key }}
{{- if has $value .choices }}
{{- $value }}
{{- else if .root.Chart.IsRoot }}
{{- fail (printf "global.%s must be one of: %s" .key (join ", " .choices)) }}
{{- else }}
{{- first .choices }}
{{- end }}
{{- end }}

{{/* The flags of every daemon. They come last, so that extraArgs win. */}}
{{- define "kubefpga.daemonArgs" -}}
{{- $values := get .root.Values .component }}
{{- $level := dict "root" .root "key" "logLevel" "choices" (list "info" "debug" "warning" "error") }}
{{- $format := dict "root" .root "key" "logFormat" "choices" (list "text" "json") -}}
- --health-listen=:{{ $values.healthPort }}
- --log-level={{ include "kubefpga.globalChoice" $level }}
- --log-format={{ include "kubefpga.globalChoice" $format }}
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
