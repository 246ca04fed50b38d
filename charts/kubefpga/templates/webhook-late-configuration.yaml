{{- $name := include "kubefpga.lateConfigurationName" . -}}
# For a pod that asked for no FPGA until another webhook added a request to it.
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
          {{- include "kubefpga.awaitsTheWebhook" . | nindent 10 }}
