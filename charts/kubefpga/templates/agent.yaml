{{- $this := dict "root" . "component" "agent" }}
{{- $values := .Values.agent }}
{{- $emulate := $values.emulate -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "kubefpga.metadata" $this | nindent 2 }}
spec:
  updateStrategy:
    {{- toYaml $values.updateStrategy | nindent 4 }}
  selector:
    matchLabels:
      {{- include "kubefpga.selector" $this | nindent 6 }}
  template:
    metadata:
      {{- include "kubefpga.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "kubefpga.podSpec" $this | nindent 6 }}
      {{- if $emulate.cards }}
      initContainers:
        {{- range $index, $card := $emulate.cards }}
        - name: emulate-card-{{ $index }}
          {{- include "kubefpga.container" $this | nindent 10 }}
          args:
            - emulate
            - card
            - {{ print "--root=" $emulate.rootDir | quote }}
            - --index={{ $index }}
            - --interface-id={{ $card.interfaceId }}
            {{- with $card.afuId }}
            - --afu-id={{ . }}
            {{- end }}
          volumeMounts:
            - {name: emulated-cards, mountPath: {{ quote $emulate.rootDir }}}
        {{- end }}
      {{- end }}
      containers:
        - name: agent
          {{- include "kubefpga.container" $this | nindent 10 }}
          # The default would make a file in the host's /dev.
          terminationMessagePath: /termination-log
          args:
            - agent
            - --mode={{ $values.mode }}
            - --node-name=$(NODE_NAME)
            - {{ print "--store=" $values.storeDir | quote }}
            - --device-plugin-dir=/var/lib/kubelet/device-plugins
            - --pod-resources-dir=/var/lib/kubelet/pod-resources
            - --state-dir=/run/kubefpga-agent
            - --reload-between-namespaces={{ $values.reloadBetweenNamespaces }}
            {{- if $emulate.cards }}
            - {{ print "--root=" $emulate.rootDir | quote }}
            {{- end }}
            {{- include "kubefpga.daemonArgs" $this | nindent 12 }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- with $values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: health, containerPort: {{ $values.healthPort }}}
          {{- include "kubefpga.probes" $this | nindent 10 }}
          volumeMounts:
            - {name: dev, mountPath: /dev}
            - {name: sys, mountPath: /sys}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: state, mountPath: /run/kubefpga-agent}
            # These keep the host's paths, which the agent tells to users and to kubelet.
            - {name: store, mountPath: {{ quote $values.storeDir }}, readOnly: true}
            {{- if $emulate.cards }}
            - {name: emulated-cards, mountPath: {{ quote $emulate.rootDir }}}
            {{- end }}
      volumes:
        - name: dev
          hostPath: {path: /dev, type: Directory}
        - name: sys
          hostPath: {path: /sys, type: Directory}
        - name: device-plugins
          hostPath: {path: {{ quote $values.devicePluginDir }}, type: Directory}
        - name: pod-resources
          hostPath: {path: {{ quote $values.podResourcesDir }}, type: Directory}
        - name: state
          hostPath: {path: {{ quote $values.stateDir }}, type: DirectoryOrCreate}
        - name: store
          hostPath: {path: {{ quote $values.storeDir }}, type: DirectoryOrCreate}
        {{- if $emulate.cards }}
        - name: emulated-cards
          hostPath: {path: {{ quote $emulate.rootDir }}, type: DirectoryOrCreate}
        {{- end }}
