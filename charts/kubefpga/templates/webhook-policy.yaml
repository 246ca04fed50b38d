{{- if dig "admissionPolicy" "enabled" true .Values.webhook }}
{{- $this := dict "root" . "component" "webhook" }}
{{- $name := include "kubefpga.componentName" $this }}
{{- $account := include "kubefpga.serviceAccountName" $this }}
{{- $user := print "system:serviceaccount:" .Release.Namespace ":" $account }}
{{- $ownCA := eq .Values.webhook.tls.source "self" -}}
# RBAC cannot limit an update to some fields, and the others decide what the API server sends where.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "kubefpga.clusterMetadata" $this | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        resources: [mutatingwebhookconfigurations]
        operations: [UPDATE]
  matchConditions:
    - name: from-the-webhook
      expression: request.userInfo.username == '{{ $user }}'
  variables:
    - name: metadata
      expression: "[dyn(object.metadata), dyn(oldObject.metadata)]"
    - name: webhooks
      expression: "[dyn(object), dyn(oldObject)].map(each, each.?webhooks.orValue([]))"
    # Each webhook that has changed, with what it was.
    - name: changes
      expression: >-
        variables.webhooks[0].filter(now, !(now in variables.webhooks[1])).map(now,
        [now] + variables.webhooks[1].filter(before, before.name == now.name))
    - name: clients
      expression: variables.changes.map(pair, pair.map(each, each.clientConfig))
    - name: services
      expression: variables.clients.map(pair, pair.map(each, each.?service.orValue({})))
  validations:
    - expression: >-
        ['labels', 'annotations', 'finalizers', 'ownerReferences'].all(field,
        variables.metadata[0][?field] == variables.metadata[1][?field])
      reason: Forbidden
      message: the webhook may not change the metadata of its configuration
    - expression: >-
        variables.webhooks[0].map(each, each.name) == variables.webhooks[1].map(each, each.name) &&
        variables.changes.all(pair, pair.all(each, each.all(field,
        field == 'clientConfig' || pair[0][?field] == pair[1][?field])))
      reason: Forbidden
      message: the webhook may not change which requests are sent, or what becomes of them
    - expression: >-
        variables.clients.all(pair, size(pair) == 2 && pair.all(each, each.all(field,
        field in ['service'{{ if $ownCA }}, 'caBundle'{{ end }}] || pair[0][?field] == pair[1][?field]))) &&
        variables.services.all(pair, pair.all(each,
        each.?name.orValue('') == '{{ $name }}' &&
        each.?namespace.orValue('') == '{{ .Release.Namespace }}' &&
        each.?port == pair[0].?port)) &&
        variables.changes.all(pair, pair[0].name.startsWith('private.') ||
        pair[0].clientConfig.service == pair[1].clientConfig.service)
      reason: Forbidden
      message: >-
        the webhook may change only its own secret paths{{ if $ownCA }} and caBundles{{ end }}
{{- $policies := list $name }}
{{- if $ownCA }}
{{- $policies = append $policies (print $name "-secret") }}
---
# Nor can it limit the name or the type of a new Secret, and one type holds another account's token.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ last $policies }}
  labels:
    {{- include "kubefpga.labels" $this | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: from-the-webhook
      expression: request.userInfo.username == '{{ $user }}'
  variables:
    - name: secrets
      expression: "[dyn(object), request.operation == 'CREATE' ? dyn({}) : dyn(oldObject)]"
    - name: data
      expression: variables.secrets.map(each, each.?data.orValue({}))
    - name: metadata
      expression: variables.secrets.map(each, each.?metadata.orValue({}))
  validations:
    - expression: >-
        object.metadata.name == '{{ include "kubefpga.tlsSecretName" . }}' &&
        (request.operation != 'CREATE' || object.type == 'Opaque')
      reason: Forbidden
      message: the webhook may write only the Opaque Secret of its CA
    - expression: >-
        variables.data.all(each, each.all(key, key in ['ca.crt', 'ca.key'] ||
        variables.data[0][?key] == variables.data[1][?key])) &&
        variables.secrets[0].?immutable == variables.secrets[1].?immutable &&
        ['labels', 'annotations', 'finalizers', 'ownerReferences'].all(field,
        field == 'labels' && request.operation == 'CREATE' ||
        variables.metadata[0][?field] == variables.metadata[1][?field])
      reason: Forbidden
      message: the webhook may change only ca.crt and ca.key in its Secret
{{- end }}
{{- range $policies }}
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
