{{- $this := dict "root" . "component" "webhook" }}
{{- $name := include "kubefpga.componentName" $this }}
{{- $values := .Values.webhook }}
{{- $annotations := deepCopy $values.mutatingWebhookConfiguration.annotations }}
{{- if eq $values.tls.source "certManager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (print .Release.Namespace "/" $name) }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "kubefpga.clusterMetadata" $this | nindent 2 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  - name: pods.kubefpga.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    timeoutSeconds: {{ $values.timeoutSeconds }}
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ .Release.Namespace | quote }}
        path: /pods
      {{- if eq $values.tls.source "secret" }}
      {{- with $values.tls.caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
      {{- end }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    {{- with $values.mutatingWebhookConfiguration.namespaceSelector }}
    namespaceSelector:
      {{- toYaml . | nindent 6 }}
    {{- end }}
    # No other pod reaches the webhook, so no other pod depends on it.
    matchConditions:
      - name: asks-for-an-fpga
        expression: >-
          ['containers', 'initContainers'].exists(field,
          field in object.spec && object.spec[field] != null &&
          object.spec[field].exists(container, has(container.resources) &&
          ['limits', 'requests'].exists(list, list in container.resources &&
          container.resources[list].exists(name, name.startsWith('fpga.intel.com/')))))
