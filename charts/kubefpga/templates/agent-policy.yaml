{{- if .Values.agent.admissionPolicy.enabled }}
{{- $this := dict "root" . "component" "agent" }}
{{- $account := include "kubefpga.serviceAccountName" $this -}}
# All agents share a service account, so RBAC cannot keep one node's agent from another's devices.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "kubefpga.clusterMetadata" $this | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [kubefpga.io]
        apiVersions: ["*"]
        resources: [fpgadevices, fpgadevices/status]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: from-an-agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}'
  variables:
    - name: node
      expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: device
      expression: "request.operation == 'CREATE' ? object : oldObject"
  validations:
    - expression: variables.node != '' && variables.device.spec.nodeName == variables.node
      reason: Forbidden
      message: an agent may write only the FpgaDevices of the node that its token names
    - expression: request.operation != 'CREATE' || size(dyn(object.spec)) == 1
      reason: Forbidden
      message: an agent may set only nodeName in the spec of an FpgaDevice
    # Else it could take the names of another node's devices. A very long node name is cut short.
    - expression: >-
        variables.device.metadata.name.startsWith(
        size(variables.node) > 200 ? variables.node.substring(0, 200) : variables.node + '-')
      reason: Forbidden
      message: the name of an agent's FpgaDevice must begin with that of its node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "kubefpga.clusterMetadata" $this | nindent 2 }}
spec:
  policyName: {{ include "kubefpga.componentName" $this }}
  validationActions: [Deny]
{{- end }}
