{{- if dig "admissionPolicy" "enabled" true .Values.controller }}
{{- $account := include "kubefpga.serviceAccountName" (dict "root" . "component" "controller") }}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace $account }}
{{- $evictions := dict "root" . "component" "evictions" }}
{{- $pods := dict "root" . "component" "evicted-pods" }}
# RBAC cannot limit evictions to some pods. This policy has the controller label its own, and leave
# each pod its time to end.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "kubefpga.clusterMetadata" $evictions | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
  matchConditions:
    - name: from-the-controller
      expression: request.userInfo.username == '{{ $user }}'
  validations:
    - expression: >-
        dyn(object).metadata.?labels[?'kubefpga.io/eviction'].orValue('') == 'true' &&
        dyn(object).?deleteOptions.orValue({}).all(option, option in ['preconditions', 'dryRun'])
      reason: Forbidden
      message: >-
        the controller's Eviction must have the label kubefpga.io/eviction, and no option but
        preconditions
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "kubefpga.clusterMetadata" $evictions | nindent 2 }}
spec:
  policyName: {{ include "kubefpga.componentName" $evictions }}
  validationActions: [Deny]
---
# An Eviction shows nothing of its pod, so this one looks through the pods of the namespace. The
# label spares all other evictions that.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "kubefpga.clusterMetadata" $pods | nindent 2 }}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: Pod}
  matchConstraints:
    objectSelector:
      matchLabels: {kubefpga.io/eviction: "true"}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
  matchConditions:
    - name: from-the-controller
      expression: request.userInfo.username == '{{ $user }}'
    - name: the-evicted-pod
      expression: params.metadata.name == request.name
  validations:
    - expression: >-
        size(params.spec.?resourceClaims.orValue([])) > 0 ||
        (params.spec.containers + params.spec.?initContainers.orValue([])).exists(container,
        dyn(container).?resources.?limits.orValue({}).exists(name,
        name.startsWith('fpga.intel.com/')))
      reason: Forbidden
      message: the controller may evict only a pod that has an FPGA or a claim
    - expression: >-
        params.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))
      reason: Forbidden
      message: the controller may evict only a pod that has a controller
    - expression: >-
        params.metadata.?annotations[?'kubefpga.io/evict-on-failure'].orValue('true').lowerAscii()
        == 'true'
      reason: Forbidden
      message: the controller may not evict a pod that opts out
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "kubefpga.clusterMetadata" $pods | nindent 2 }}
spec:
  policyName: {{ include "kubefpga.componentName" $pods }}
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
  validationActions: [Deny]
{{- end }}
