{{- if eq .Values.webhook.tls.source "certManager" }}
{{- $this := dict "root" . "component" "webhook" }}
{{- $name := include "kubefpga.componentName" $this }}
{{- $issuer := .Values.webhook.tls.certManager.issuerRef -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "kubefpga.metadata" $this | nindent 2 }}
spec:
  secretName: {{ include "kubefpga.tlsSecretName" . }}
  dnsNames:
    - {{ $name }}.{{ .Release.Namespace }}.svc
  privateKey: {algorithm: ECDSA, size: 256}
  issuerRef:
    {{- $issuer | default (dict "name" $name) | toYaml | nindent 4 }}
{{- if not $issuer }}
---
# A CA outlives the certificates that it signs, so renewing one leaves the API server's trust alone.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "kubefpga.metadata" $this | nindent 2 }}
spec:
  ca:
    secretName: {{ $name }}-root
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "kubefpga.metadata" (merge (dict "name" (print $name "-root")) $this) | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-root
  secretName: {{ $name }}-root
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256}
  issuerRef:
    name: {{ $name }}-root
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "kubefpga.metadata" (merge (dict "name" (print $name "-root")) $this) | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
