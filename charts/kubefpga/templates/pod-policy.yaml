{{- if dig "admissionPolicy" "enabled" true .Values.webhook }}
{{- $this := dict "root" . "component" "pods" -}}
# A webhook that runs after ours can add a request for an FPGA. No node offers a mapping's name, so
# that pod would wait for ever.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "kubefpga.clusterMetadata" $this | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
    {{- with .Values.webhook.mutatingWebhookConfiguration.namespaceSelector }}
    namespaceSelector:
      {{- toYaml . | nindent 6 }}
    {{- end }}
  variables:
    - name: names
      expression: >-
        {{- include "kubefpga.untranslatedNames" . | nindent 8 }}
  validations:
    - expression: size(variables.names) == 0
      reason: Forbidden
      messageExpression: >-
        variables.names[0][0][0] + " was not translated: kubefpga's webhook could not be reached, " +
        "or another added it later. Then that one's MutatingWebhookConfiguration needs a name " +
        "that sorts before {{ include "kubefpga.lateConfigurationName" . }}"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "kubefpga.clusterMetadata" $this | nindent 2 }}
spec:
  policyName: {{ include "kubefpga.componentName" $this }}
  validationActions: [Deny]
{{- end }}
