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
    # A name is its node's, then the port's ID: a PCI address, and a number or the kernel's name.
    # No ID ends in another, so a name can be split in only one way.
    - name: suffix
      expression: >-
        variables.device.metadata.name.find(
        '-[0-9a-f]{4,8}-[0-9a-f]{2}-[0-9a-f]{2}[.][0-7]-((dfl|intel-fpga)-port[.])?[0-9]{1,10}$')
    - name: stem
      expression: >-
        variables.device.metadata.name.substring(
        0, size(variables.device.metadata.name) - size(variables.suffix))
  validations:
    - expression: variables.node != '' && variables.device.spec.nodeName == variables.node
      reason: Forbidden
      message: an agent may write only the FpgaDevices of the node that its token names
    # An FpgaDevice that is made again keeps its cordon.
    - expression: >-
        request.operation != 'CREATE' ||
        dyn(object.spec).all(field, field in ['nodeName', 'cordoned'])
      reason: Forbidden
      message: an agent may set only nodeName and cordoned in the spec of an FpgaDevice
    # Else it could take the names of another node's devices. Where a name would be too long, the
    # node's is cut short and ends in a hash of 8 digits, which CEL cannot compute.
    - expression: >-
        request.operation != 'CREATE' || variables.suffix != '' && (
        size(variables.node + variables.suffix) <= 253 ? variables.stem == variables.node :
        size(variables.stem + variables.suffix) == 253 &&
        variables.node.startsWith(variables.stem.substring(0, size(variables.stem) - 8)))
      reason: Forbidden
      message: >-
        the name of an agent's FpgaDevice must begin with that of its node, and go on with only a
        port's ID
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "kubefpga.clusterMetadata" $this | nindent 2 }}
spec:
  policyName: {{ include "kubefpga.componentName" $this }}
  validationActions: [Deny]
{{- end }}
