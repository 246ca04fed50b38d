{{/*
What every webhook has. Takes "root", "operation", "claims" with a resource where it is not for
pods and, unless it is private, "path".
*/}}
{{- define "kubefpga.webhookCall" -}}
{{- $values := .root.Values.webhook -}}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: {{ $values.timeoutSeconds }}
clientConfig:
  service:
    name: {{ include "kubefpga.componentName" (dict "root" .root "component" "webhook") }}
    namespace: {{ .root.Release.Namespace | quote }}
    {{- with .path }}
    path: {{ . }}
    {{- end }}
  {{- if and (eq $values.tls.source "secret") $values.tls.caBundle }}
  caBundle: {{ b64enc $values.tls.caBundle }}
  {{- end }}
rules:
  - apiGroups: [{{ if .claims }}resource.k8s.io{{ else }}""{{ end }}]
    apiVersions: [v1]
    resources: [{{ .claims | default "pods" }}]
    operations: [{{ .operation }}]
    scope: Namespaced
{{- with $values.mutatingWebhookConfiguration.namespaceSelector }}
namespaceSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The flags that the webhook and the controller share, or nothing if AMD's names are not ours. */}}
{{- define "kubefpga.amdArgs" -}}
{{- if (.Values.amd).pluginNames -}}
- --amd-plugin-names
{{- range .Values.amd.namespaces }}
- --amd-namespace={{ . }}
{{- end }}
{{- end }}
{{- end }}

{{/* A further alternative for `name`. It picks the resources that shell_of_resource() does. */}}
{{- define "kubefpga.isAmdsName" -}}
{{- if include "kubefpga.amdArgs" . }} ||
name.startsWith('amd.com/xilinx_') && name.matches('-[0-9]+$') &&
!name.startsWith('amd.com/xilinx_u30') && !name.startsWith('amd.com/xilinx_aws')
{{- end }}
{{- end }}

{{- define "kubefpga.asksForAnFpga" -}}
(['containers', 'initContainers'].exists(field,
field in object.spec && object.spec[field] != null &&
object.spec[field].exists(container, has(container.resources) &&
['limits', 'requests'].exists(list, list in container.resources &&
container.resources[list].exists(name, name.startsWith('fpga.intel.com/') ||
name.startsWith('kubefpga.io/'){{ include "kubefpga.isAmdsName" . }})))) ||
object.spec.?resourceClaims.orValue([]).exists(claim,
claim.?name.orValue('').matches('^kubefpga-[0-9]+$')))
{{- end }}

{{/* Prints "true" if Intel's names become claims. */}}
{{- define "kubefpga.claims" -}}
{{- $claims := .Values.webhook.claims }}
{{- if kindIs "bool" $claims | ternary $claims (eq .Values.agent.mode "dra") }}true{{ end }}
{{- end }}

{{- define "kubefpga.namesOurClass" -}}
object.spec.?devices.?requests.orValue([]).exists(request,
request.?exactly.?deviceClassName.orValue('').endsWith('.kubefpga.io') ||
request.?firstAvailable.orValue([]).exists(alternative,
alternative.?deviceClassName.orValue('').endsWith('.kubefpga.io')))
{{- end }}

{{/* To the claim, or to a further pod. Giving them back never waits for the webhook. */}}
{{- define "kubefpga.givesPorts" -}}
object.?status.?allocation.?devices.?results.orValue([]).exists(result,
result.driver == 'kubefpga.io') &&
(!oldObject.?status.?allocation.hasValue() || object.status.?reservedFor.orValue([]).exists(pod,
!oldObject.status.?reservedFor.orValue([]).exists(known, known.uid == pod.uid)))
{{- end }}

{{/* The names that are not translated, by list and by container, with no empty list. */}}
{{- define "kubefpga.untranslatedNames" -}}
['containers', 'initContainers'].filter(field, field in object.spec && object.spec[field] != null)
.map(field, object.spec[field].map(container, container.?resources.?limits.orValue({}))
.map(limits, limits.filter(name, (name.startsWith('kubefpga.io/')
{{- include "kubefpga.isAmdsName" . }} ||
name.startsWith('fpga.intel.com/')
{{- if not (include "kubefpga.claims" .) }} && !name.matches(
'^fpga[.]intel[.]com/(region-[0-9a-f]{8,32}|af-([0-9a-f]{3}[.]){2}[A-Za-z0-9_-]{43,50})$')
{{- end }}) && string(limits[name]) != '0'))
.filter(names, size(names) > 0)).filter(lists, size(lists) > 0)
{{- end }}

{{/* The API server calls configurations in the order of their names. */}}
{{- define "kubefpga.lateConfigurationName" -}}
zzz-{{ include "kubefpga.fullname" . }}-webhook
{{- end }}

{{/* Takes "root" and "name". */}}
{{- define "kubefpga.configurationMetadata" -}}
{{- $this := dict "root" .root "component" "webhook" }}
{{- $values := .root.Values.webhook }}
{{- $annotations := deepCopy $values.mutatingWebhookConfiguration.annotations }}
{{- if eq $values.tls.source "certManager" }}
{{- $certificate := print .root.Release.Namespace "/" (include "kubefpga.componentName" $this) }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" $certificate }}
{{- end -}}
name: {{ .name }}
labels:
  {{- include "kubefpga.labels" $this | nindent 2 }}
{{- with $annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The private call marks a pod with this UID. No author can set one. */}}
{{- define "kubefpga.lacksTheMark" -}}
object.?metadata.?uid.orValue('') != 'kubefpga-admitted'
{{- end }}

{{- $name := include "kubefpga.componentName" (dict "root" . "component" "webhook") }}
{{- $create := dict "root" . "operation" "CREATE" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "kubefpga.configurationMetadata" (dict "root" . "name" $name) | nindent 2 }}
webhooks:
  # The replicas write a secret path into each private webhook. A failed call is ignored, since the
  # API server would otherwise show that path to the pod's author.
  - name: private.pods.kubefpga.io
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    {{- include "kubefpga.webhookCall" $create | nindent 4 }}
    # No other pod reaches the webhook, so no other pod depends on it.
    matchConditions:
      - name: asks-for-an-fpga
        expression: >-
          {{- include "kubefpga.asksForAnFpga" . | nindent 10 }}
  # Called only if that has failed, and so the pod is refused.
  - name: pods.kubefpga.io
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    {{- include "kubefpga.webhookCall" (merge (dict "path" "/pods") $create) | nindent 4 }}
    matchConditions:
      - name: awaits-the-webhook
        expression: >-
          {{ include "kubefpga.lacksTheMark" . }} &&
          {{- include "kubefpga.asksForAnFpga" . | nindent 10 }}
  # Lets the manifest that made a pod be applied again.
  - name: private.updates.kubefpga.io
    failurePolicy: Ignore
    {{- include "kubefpga.webhookCall" (dict "root" . "operation" "UPDATE") | nindent 4 }}
    objectSelector:
      matchLabels:
        kubefpga.io/fpga: "true"
    matchConditions:
      - name: changes-the-spec
        expression: object.spec != oldObject.spec
  # A class is open to every namespace, so the same pairs guard the making of a claim, and the
  # moment at which it gets its ports.
  {{- $claim := dict "root" . "operation" "CREATE" "claims" "resourceclaims" }}
  - name: private.claims.kubefpga.io
    failurePolicy: Ignore
    {{- include "kubefpga.webhookCall" $claim | nindent 4 }}
    matchConditions:
      - name: names-our-class
        expression: >-
          {{- include "kubefpga.namesOurClass" . | nindent 10 }}
  - name: claims.kubefpga.io
    failurePolicy: Fail
    {{- include "kubefpga.webhookCall" (merge (dict "path" "/pods") $claim) | nindent 4 }}
    matchConditions:
      - name: awaits-the-webhook
        expression: >-
          {{ include "kubefpga.lacksTheMark" . }} &&
          {{- include "kubefpga.namesOurClass" . | nindent 10 }}
  {{- $allocation := dict "root" . "operation" "UPDATE" "claims" "resourceclaims/status" }}
  - name: private.allocations.kubefpga.io
    failurePolicy: Ignore
    {{- include "kubefpga.webhookCall" $allocation | nindent 4 }}
    matchConditions:
      - name: gives-ports
        expression: >-
          {{- include "kubefpga.givesPorts" . | nindent 10 }}
  - name: allocations.kubefpga.io
    failurePolicy: Fail
    {{- include "kubefpga.webhookCall" (merge (dict "path" "/pods") $allocation) | nindent 4 }}
    matchConditions:
      - name: awaits-the-webhook
        expression: >-
          object.metadata.?selfLink.orValue('') != 'kubefpga-admitted' &&
          {{- include "kubefpga.givesPorts" . | nindent 10 }}
  - name: private.claim-updates.kubefpga.io
    failurePolicy: Ignore
    {{- include "kubefpga.webhookCall" (merge (dict "operation" "UPDATE") $claim) | nindent 4 }}
    matchConditions:
      - name: changes-the-spec
        expression: >-
          object.spec != oldObject.spec &&
          {{- include "kubefpga.namesOurClass" . | nindent 10 }}
