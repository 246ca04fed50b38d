{{- $this := dict "root" . "component" "controller" }}
{{- $values := .Values.controller -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kubefpga.metadata" $this | nindent 2 }}
spec:
  replicas: {{ $values.replicaCount }}
  selector:
    matchLabels:
      {{- include "kubefpga.selector" $this | nindent 6 }}
  template:
    metadata:
      {{- include "kubefpga.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "kubefpga.podSpec" $this | nindent 6 }}
      containers:
        - name: controller
          {{- include "kubefpga.container" $this | nindent 10 }}
          args:
            - controller
            - --leader-elect
            - --namespace={{ .Release.Namespace }}
            - --pod-uid=$(POD_UID)
            - --warm-placement={{ .Values.warmPlacement }}
            {{- if include "kubefpga.claims" . }}
            - --claims
            {{- end }}
            {{- with include "kubefpga.amdArgs" . }}
            {{- . | nindent 12 }}
            {{- end }}
            {{- include "kubefpga.daemonArgs" $this | nindent 12 }}
          env:
            - name: POD_UID
              valueFrom:
                fieldRef: {fieldPath: metadata.uid}
            {{- with $values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: health, containerPort: {{ $values.healthPort }}}
          {{- include "kubefpga.probes" $this | nindent 10 }}
          {{- with $values.extraVolumeMounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $values.extraVolumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
