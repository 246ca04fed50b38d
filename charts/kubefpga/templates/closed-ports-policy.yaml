{{- if dig "admissionPolicy" "enabled" true .Values.controller }}
{{- $this := dict "root" . "component" "closed-ports" -}}
# A pod that names a ResourceClaim which has its port already joins it, whatever the ResourceSlice
# says. The controller labels the FpgaDevices where that must not happen.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "kubefpga.clusterMetadata" $this | nindent 2 }}
spec:
  # Other drivers' claims must not depend on our CRD.
  failurePolicy: Ignore
  paramKind: {apiVersion: kubefpga.io/v1alpha1, kind: FpgaDevice}
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        resources: [resourceclaims/status]
        operations: [UPDATE]
  matchConditions:
    - name: has-the-port
      expression: >-
        object.?status.?allocation.?devices.?results.orValue([]).exists(result,
        result.driver == 'kubefpga.io' && result.pool == params.spec.nodeName &&
        result.device == 'pci-' + params.status.id.replace(':', '-').replace('.', '-'))
  validations:
    - expression: >-
        object.status.?reservedFor.orValue([]).all(pod,
        oldObject.?status.?reservedFor.orValue([]).exists(known, known.uid == pod.uid))
      reason: Forbidden
      messageExpression: >-
        'FpgaDevice ' + string(params.metadata.name) +
        ' is cordoned or has failed, and takes no new pod;' +
        ' the claim gets another port once its present pods have ended'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "kubefpga.clusterMetadata" $this | nindent 2 }}
spec:
  policyName: {{ include "kubefpga.componentName" $this }}
  paramRef:
    selector:
      matchExpressions: [{key: kubefpga.io/closed, operator: Exists}]
    parameterNotFoundAction: Allow
  validationActions: [Deny]
{{- end }}
