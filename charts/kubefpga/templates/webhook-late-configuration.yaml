{{- $name := include "kubefpga.lateConfigurationName" . -}}
# For the requests that other webhooks add.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "kubefpga.configurationMetadata" (dict "root" . "name" $name) | nindent 2 }}
webhooks:
  - name: private.pods.kubefpga.io
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    {{- include "kubefpga.webhookCall" (dict "root" . "operation" "CREATE") | nindent 4 }}
    matchConditions:
      - name: awaits-the-webhook
        expression: >-
          {{- include "kubefpga.asksForAnFpga" . | nindent 10 }} &&
          ({{ include "kubefpga.lacksTheMark" . }} || size(
          {{- include "kubefpga.untranslatedNames" . | nindent 10 }}) > 0)
