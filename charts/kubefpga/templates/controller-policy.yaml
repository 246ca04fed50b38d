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
{{- $name := include "kubefpga.componentName" $this }}
---
# Nor can it limit writes to our own classes and templates, and to the claims made of them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-claims
  labels:
    {{- include "kubefpga.labels" $this | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: ["*"]
        resources: [deviceclasses, resourceclaimtemplates, resourceclaims]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: from-the-controller
      expression: >-
        request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}'
  variables:
    - name: target
      expression: "request.operation == 'DELETE' ? dyn(oldObject) : dyn(object)"
    - name: kind
      expression: request.kind.kind
    - name: devices
      expression: >-
        variables.kind == 'ResourceClaim' ? variables.target.spec.devices :
        variables.target.spec.spec.devices
  validations:
    - expression: request.kind.version == 'v1'
      reason: Forbidden
      message: the controller may write only resource.k8s.io/v1
    - expression: >-
        variables.kind != 'DeviceClass' || variables.target.metadata.name.endsWith('.kubefpga.io') &&
        (request.operation != 'CREATE' || variables.target.spec.all(field, field == 'selectors') &&
        variables.target.spec.?selectors.orValue([]).map(each, each.cel.expression) ==
        ["device.driver == 'kubefpga.io'"])
      reason: Forbidden
      message: the controller may write only kubefpga's DeviceClasses, which select only its ports
    - expression: >-
        variables.kind != 'ResourceClaimTemplate' ||
        variables.target.metadata.name.matches('^kubefpga-[0-9]+-')
      reason: Forbidden
      message: the controller may write only kubefpga's templates
    - expression: >-
        variables.kind == 'DeviceClass' || request.operation != 'CREATE' ||
        !has(variables.devices.config) && variables.devices.requests.all(each,
        (has(each.exactly) ? [each.exactly] : each.firstAvailable).all(way,
        way.deviceClassName.endsWith('.kubefpga.io') && !has(way.adminAccess)))
      reason: Forbidden
      message: the controller may write only requests for kubefpga's classes
    - expression: >-
        request.operation != 'UPDATE' || has(oldObject.metadata.deletionTimestamp) &&
        dyn(object).spec == dyn(oldObject).spec
      reason: Forbidden
      message: the controller may change a class or a template only to finish its deletion
    - expression: >-
        variables.kind != 'ResourceClaim' ||
        !variables.target.?status.?allocation.hasValue() &&
        variables.target.metadata.?annotations[?'resource.kubernetes.io/pod-claim-name']
        .orValue('').matches('^kubefpga-[0-9]+$')
      reason: Forbidden
      message: the controller may write only kubefpga's claims that have no devices yet
{{- range list $name (print $name "-claims") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ . }}
  labels:
    {{- include "kubefpga.labels" $this | nindent 4 }}
spec:
  policyName: {{ . }}
  validationActions: [Deny]
{{- end }}
{{- end }}
