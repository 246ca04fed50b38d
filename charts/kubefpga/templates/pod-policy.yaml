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
    - name: nodeLevel
      expression: >-
        '^fpga[.]intel[.]com/(region-[0-9a-f]{8,32}|af-([0-9a-f]{3}[.]){2}[A-Za-z0-9_-]{43,50})$'
    # For each container that has any, the names that are not translated.
    - name: names
      expression: >-
        (object.spec.?initContainers.orValue([]) + object.spec.?containers.orValue([]))
        .map(container, container.?resources.?limits.orValue({}))
        .map(limits, limits.filter(name, name.startsWith('fpga.intel.com/') &&
        string(limits[name]) != '0' && !name.matches(variables.nodeLevel)))
        .filter(names, size(names) > 0)
  validations:
    - expression: size(variables.names) == 0
      reason: Forbidden
      messageExpression: >-
        variables.names[0][0] + " was not translated: kubefpga's webhook could not be reached, " +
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
