{{- if dig "admissionPolicy" "enabled" true .Values.controller }}
{{- $this := dict "root" . "component" "controller" }}
{{- $account := include "kubefpga.serviceAccountName" $this -}}
# RBAC cannot limit a patch to some labels and taints, and other ones decide where all pods run.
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
        resources: [nodes]
        operations: [UPDATE]
  matchConditions:
    - name: from-the-controller
      expression: >-
        request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}'
  variables:
    - name: ours
      expression: "'^([a-z0-9-]+[.])*kubefpga[.]io/'"
    - name: specs
      expression: "[dyn(object.spec), dyn(oldObject.spec)]"
    - name: metadata
      expression: "[dyn(object.metadata), dyn(oldObject.metadata)]"
    - name: labels
      expression: variables.metadata.map(each, each.?labels.orValue({}))
    - name: otherTaints
      expression: >-
        variables.specs.map(each,
        each.?taints.orValue([]).filter(taint, !taint.key.matches(variables.ours)))
  validations:
    - expression: >-
        variables.labels.all(each, each.all(key, key.matches(variables.ours) ||
        variables.labels[0][?key] == variables.labels[1][?key]))
      reason: Forbidden
      message: the controller may change only kubefpga's labels of a Node
    # A taint with another effect would evict pods.
    - expression: >-
        variables.otherTaints[0] == variables.otherTaints[1] &&
        variables.specs[0].?taints.orValue([]).all(taint, taint.effect == 'NoSchedule' ||
        taint in variables.specs[1].?taints.orValue([]))
      reason: Forbidden
      message: the controller may change only kubefpga's NoSchedule taints of a Node
    - expression: >-
        variables.specs.all(each, each.all(field, field == 'taints' ||
        variables.specs[0][?field] == variables.specs[1][?field])) &&
        ['annotations', 'finalizers', 'ownerReferences'].all(field,
        variables.metadata[0][?field] == variables.metadata[1][?field])
      reason: Forbidden
      message: the controller may change only the labels and taints of a Node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "kubefpga.clusterMetadata" $this | nindent 2 }}
spec:
  policyName: {{ include "kubefpga.componentName" $this }}
  validationActions: [Deny]
{{- end }}
