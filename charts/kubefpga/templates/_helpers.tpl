{{/*
A helper that is about one component takes (dict "root" $ "component" "webhook"). The component is
also its key in the values and its verb.
*/}}

{{- define "kubefpga.name" -}}
{{ .Values.nameOverride | default .Chart.Name }}
{{- end }}

{{/*
Short enough for the longest suffix to fit in 63 characters. Unlike a release's name, a Service's
must begin with a letter and have no dot.
*/}}
{{- define "kubefpga.fullname" -}}
{{- $name := include "kubefpga.name" . }}
{{- $full := contains $name .Release.Name | ternary .Release.Name (print .Release.Name "-" $name) }}
{{- $full = .Values.fullnameOverride | default $full | replace "." "-" }}
{{- if regexMatch "^[0-9]" $full }}
{{- $full = print .Chart.Name "-" (trimSuffix (print "-" .Chart.Name) $full) }}
{{- end }}
{{- $full | trunc 44 | trimSuffix "-" }}
{{- end }}

{{- define "kubefpga.componentName" -}}
{{ include "kubefpga.fullname" .root }}-{{ .component }}
{{- end }}

{{/* Without a component, it selects the whole release. */}}
{{- define "kubefpga.selector" -}}
app.kubernetes.io/name: {{ include "kubefpga.name" .root | quote }}
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .component }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{/* Also takes "labels" to add. */}}
{{- define "kubefpga.labels" -}}
{{- $chart := .root.Chart }}
{{- $standard := dict
      "app.kubernetes.io/version" $chart.AppVersion
      "app.kubernetes.io/managed-by" .root.Release.Service
      "helm.sh/chart" (print $chart.Name "-" $chart.Version | replace "+" "_") }}
{{- $selector := include "kubefpga.selector" . | fromYaml }}
{{- merge $selector (.labels | default dict) .root.Values.global.commonLabels $standard | toYaml }}
{{- end }}

{{/* The metadata of a namespaced object. Also takes "name" and "labels". */}}
{{- define "kubefpga.metadata" -}}
name: {{ .name | default (include "kubefpga.componentName" .) }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "kubefpga.labels" . | nindent 2 }}
{{- end }}

{{- define "kubefpga.clusterMetadata" -}}
name: {{ include "kubefpga.componentName" . }}
labels:
  {{- include "kubefpga.labels" . | nindent 2 }}
{{- end }}

{{- define "kubefpga.serviceAccountName" -}}
{{ (get .root.Values .component).serviceAccount.name | default (include "kubefpga.componentName" .) }}
{{- end }}

{{- define "kubefpga.tlsSecretName" -}}
{{- $tls := .Values.webhook.tls }}
{{- if eq $tls.source "secret" }}
{{- required "webhook.tls.source=secret needs webhook.tls.secretName" $tls.secretName }}
{{- else if or $tls.secretName $tls.caBundle }}
{{- fail "a secretName or caBundle in webhook.tls needs webhook.tls.source=secret" }}
{{- else }}
{{- include "kubefpga.fullname" . }}-webhook-{{ eq $tls.source "self" | ternary "ca" "tls" }}
{{- end }}
{{- end }}

{{/* Takes a CRD's name as "name". Prints "true" if it exists and is not this release's. */}}
{{- define "kubefpga.crdIsForeign" -}}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" .name }}
{{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" "" . }}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" . }}
{{- if or (ne $release $.root.Release.Name) (ne $namespace $.root.Release.Namespace) }}true{{ end }}
{{- end }}
{{- end }}

{{/* Whether a node can be in mode dra, which its annotation may choose whatever agent.mode is. */}}
{{- define "kubefpga.hasDra" -}}
{{- if .Capabilities.APIVersions.Has "resource.k8s.io/v1" }}true{{ end }}
{{- end }}
