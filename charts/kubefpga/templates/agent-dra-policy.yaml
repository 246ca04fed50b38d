{{- if and .Values.agent.admissionPolicy.enabled (include "kubefpga.hasDra" .) }}
{{- $account := include "kubefpga.serviceAccountName" (dict "root" . "component" "agent") }}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace $account }}
{{- $node := "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')" }}
{{- $slices := dict "root" . "component" "agent-slices" }}
{{- $pods := dict "root" . "component" "agent-pods" }}
# RBAC cannot keep an agent from the ResourceSlices of other nodes and other drivers.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "kubefpga.clusterMetadata" $slices | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        resources: [resourceslices]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == '{{ $user }}'
  variables:
    - name: node
      expression: {{ quote $node }}
    # The API server lets no update change the node, the driver or the pool's name.
    - name: slice
      expression: "request.operation == 'CREATE' ? object : oldObject"
    - name: name
      expression: variables.slice.metadata.name
  validations:
    - expression: >-
        variables.node != '' && variables.slice.spec.driver == 'kubefpga.io' &&
        variables.slice.spec.?nodeName.orValue('') == variables.node &&
        variables.slice.spec.pool.name == variables.node
      reason: Forbidden
      message: an agent may write only kubefpga's ResourceSlice of the node that its token names
    # Else it could take the name of another node's. A long one is shortened as an FpgaDevice's is.
    - expression: >-
        size(variables.node) <= 241 ? variables.name == variables.node + '-kubefpga.io' :
        size(variables.name) == 253 && variables.name.endsWith('-kubefpga.io') &&
        variables.node.startsWith(variables.name.substring(0, 233))
      reason: Forbidden
      message: the name of an agent's ResourceSlice must be its node's, and then -kubefpga.io
---
# An agent annotates a pod to have kubelet try its claims again. RBAC would let it change images too.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "kubefpga.clusterMetadata" $pods | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == '{{ $user }}'
  variables:
    - name: node
      expression: {{ quote $node }}
    - name: before
      expression: dyn(oldObject.metadata)
    - name: after
      expression: dyn(object.metadata)
    - name: annotations
      expression: "[variables.before.?annotations.orValue({}), variables.after.?annotations.orValue({})]"
  validations:
    - expression: >-
        variables.node != '' && oldObject.spec.?nodeName.orValue('') == variables.node &&
        size(oldObject.spec.?resourceClaims.orValue([])) > 0
      reason: Forbidden
      message: an agent may change only a pod that has claims, on the node that its token names
    - expression: >-
        object.spec == oldObject.spec &&
        [variables.before, variables.after].all(metadata, metadata.all(field,
        field in ['annotations', 'managedFields'] ||
        variables.before[?field] == variables.after[?field])) &&
        variables.annotations.all(annotations, annotations.all(key,
        key == 'kubefpga.io/retried-at' ||
        variables.annotations[0][?key] == variables.annotations[1][?key]))
      reason: Forbidden
      message: an agent may change nothing of a pod but the annotation kubefpga.io/retried-at
{{- range list $slices $pods }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "kubefpga.clusterMetadata" . | nindent 2 }}
spec:
  policyName: {{ include "kubefpga.componentName" . }}
  validationActions: [Deny]
{{- end }}
{{- end }}
