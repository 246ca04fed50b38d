{{- $this := dict "root" . "component" "agent" }}
{{- $values := .Values.agent }}
{{- $emulate := $values.emulate }}
{{- $delivery := .Values.delivery }}
{{- $optDir := dig "optDir" "/opt" (.Values.amd | default dict) }}
{{- $pullSecrets := list }}
{{- range $delivery.pullSecrets }}
{{- $pullSecrets = append $pullSecrets (kindIs "string" . | ternary (dict "name" .) .).name | uniq }}
{{- end }}
{{- $files := dict }}
{{- with $delivery.publicKeys }}{{ $_ := set $files "public-keys.pem" (join "\n" .) }}{{ end }}
{{- with $delivery.caBundle }}{{ $_ := set $files "ca.pem" . }}{{ end }}
{{- with $values.topology.xml }}{{ $_ := set $files "topology.xml" . }}{{ end }}
{{- if and $values.topology.xml $values.topology.hostPath }}
{{- fail "set agent.topology.xml or agent.topology.hostPath, not both" }}
{{- end }}
{{- $webhook := .Values.webhook }}
{{- if and $values.hostNetwork $webhook.hostNetwork (eq (int $values.healthPort) (int $webhook.healthPort)) }}
{{- fail "with both on the host's network, agent.healthPort must differ from webhook.healthPort" }}
{{- end }}
{{- $scraper := dig "usage" "scraper" "" .Values.prometheus }}
{{- $usagePort := dig "usage" "port" 8082 .Values.prometheus | int }}
{{- if and $scraper (eq $usagePort (int $values.healthPort)) }}
{{- fail "prometheus.usage.port must differ from agent.healthPort" }}
{{- end }}
{{- if and $scraper $values.hostNetwork $webhook.hostNetwork (eq $usagePort (int $webhook.healthPort)) }}
{{- fail "with both on the host's network, prometheus.usage.port must differ from webhook.healthPort" }}
{{- end }}
{{- $dra := include "kubefpga.hasDra" . }}
{{- if and (eq $values.mode "dra") (not $dra) }}
{{- fail "agent.mode dra needs resource.k8s.io/v1, which Kubernetes serves from 1.34 and this cluster does not; use region" }}
{{- end }}
{{- $pluginRegistryDir := $values.pluginRegistryDir | default (print (dir (clean $values.podResourcesDir)) "/plugins_registry") }}
{{- $runtimeSocket := dig "runtimeSocket" "/run/containerd/containerd.sock" $values }}
{{- if $files }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kubefpga.metadata" $this | nindent 2 }}
data:
  {{- toYaml $files | nindent 2 }}
---
{{- end }}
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
      {{- if $values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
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
            {{- with $card.vendor }}
            - --vendor={{ . }}
            {{- end }}
            {{- if $card.ofs }}
            - --ofs
            {{- end }}
            {{- with $card.shell }}
            - {{ print "--shell=" . | quote }}
            {{- end }}
            {{- with $card.afuId }}
            - --afu-id={{ . }}
            {{- end }}
            {{- with $card.pciPath }}
            - {{ print "--pci-path=" . | quote }}
            {{- end }}
            {{- if hasKey $card "numaNode" }}
            - --numa-node={{ $card.numaNode }}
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
            {{- if $dra }}
            - --plugin-registry-dir=/var/lib/kubelet/plugins_registry
            - --cdi-dir=/run/cdi
            {{- end }}
            {{- if and $dra $runtimeSocket }}
            - {{ print "--runtime-socket=/run/container-runtime/" (base $runtimeSocket) | quote }}
            {{- end }}
            - {{ print "--state-dir=" $values.stateDir | quote }}
            - --reload-between-namespaces={{ $values.reloadBetweenNamespaces }}
            {{- if not (dig "autoReset" true $values) }}
            - --auto-reset=false
            {{- end }}
            {{- if $values.shareCardMemory }}
            - --share-card-memory
            {{- end }}
            {{- if $values.allowWithoutIommu }}
            - --allow-without-iommu
            {{- end }}
            {{- range $interface, $functions := $values.ofsRegions }}
            - --region={{ $interface }}={{ join "," $functions }}
            {{- end }}
            - --warm-placement={{ .Values.warmPlacement }}
            - --pool-idle-time={{ $values.poolIdleTime }}
            - --download-max-mib={{ $delivery.maxMiB }}
            - --download-stall-timeout={{ $delivery.stallTimeout }}
            {{- if $delivery.publicKeys }}
            - --public-keys=/etc/kubefpga/files/public-keys.pem
            {{- end }}
            {{- if $delivery.caBundle }}
            - --download-ca=/etc/kubefpga/files/ca.pem
            {{- end }}
            {{- if $delivery.credentialsSecret }}
            - --download-credentials=/etc/kubefpga/credentials
            {{- end }}
            {{- range $pullSecrets }}
            - {{ print "--pull-secret=/etc/kubefpga/pull-secrets/" . | quote }}
            {{- end }}
            {{- if $values.topology.xml }}
            - --topology-file=/etc/kubefpga/files/topology.xml
            {{- else if $values.topology.hostPath }}
            - --topology-file=/etc/kubefpga/topology.xml
            {{- end }}
            {{- if $emulate.cards }}
            - {{ print "--root=" $emulate.rootDir | quote }}
            {{- end }}
            {{- if $scraper }}
            - --usage-scraper={{ $scraper }}
            - --usage-listen=:{{ $usagePort }}
            {{- end }}
            {{- include "kubefpga.daemonArgs" $this | nindent 12 }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- with $values.topology.xml }}
            # The file is read once, so a new one has to roll the pods.
            - {name: TOPOLOGY_SHA256, value: {{ sha256sum . | quote }}}
            {{- end }}
            {{- with $values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: health, containerPort: {{ $values.healthPort }}}
            {{- if $scraper }}
            - {name: usage, containerPort: {{ $usagePort }}}
            {{- end }}
          {{- include "kubefpga.probes" $this | nindent 10 }}
          volumeMounts:
            - {name: dev, mountPath: /dev}
            - {name: sys, mountPath: /sys}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            {{- if $dra }}
            - {name: plugin-registry, mountPath: /var/lib/kubelet/plugins_registry}
            - {name: cdi, mountPath: /run/cdi}
            {{- end }}
            {{- if and $dra $optDir }}
            # For the files with which an Alveo's memory is cleared.
            - {name: kubefpga-host-opt, mountPath: /run/kubefpga-host-opt, readOnly: true}
            {{- end }}
            {{- if and $dra $runtimeSocket }}
            # The folder, since the socket is made anew at each start. Containers' mounts lie below
            # it, which the agent must not keep alive.
            - name: container-runtime
              mountPath: /run/container-runtime
              readOnly: true
              mountPropagation: HostToContainer
            {{- end }}
            {{- if ne (clean $values.stateDir) "/run/kubefpga-agent" }}
            # Where `program` and `fpga_tool` look for it, under kubectl exec.
            - {name: state, mountPath: /run/kubefpga-agent}
            {{- end }}
            {{- if $files }}
            - {name: files, mountPath: /etc/kubefpga/files, readOnly: true}
            {{- end }}
            {{- if $delivery.credentialsSecret }}
            - {name: credentials, mountPath: /etc/kubefpga/credentials, readOnly: true}
            {{- end }}
            {{- if $pullSecrets }}
            - {name: pull-secrets, mountPath: /etc/kubefpga/pull-secrets, readOnly: true}
            {{- end }}
            {{- if $values.topology.hostPath }}
            - {name: topology, mountPath: /etc/kubefpga/topology.xml, readOnly: true}
            {{- end }}
            # These keep the host's paths, which the agent tells to users and to kubelet.
            - {name: store, mountPath: {{ quote $values.storeDir }}}
            - {name: state, mountPath: {{ quote $values.stateDir }}}
            {{- if $emulate.cards }}
            - {name: emulated-cards, mountPath: {{ quote $emulate.rootDir }}}
            {{- end }}
            {{- with $values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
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
        {{- if $dra }}
        - name: plugin-registry
          hostPath: {path: {{ quote $pluginRegistryDir }}, type: DirectoryOrCreate}
        - name: cdi
          hostPath: {path: {{ $values.cdiDir | default "/var/run/cdi" | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if and $dra $optDir }}
        - name: kubefpga-host-opt
          hostPath: {path: {{ quote $optDir }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if and $dra $runtimeSocket }}
        - name: container-runtime
          hostPath: {path: {{ dir $runtimeSocket | quote }}, type: DirectoryOrCreate}
        {{- end }}
        - name: state
          hostPath: {path: {{ quote $values.stateDir }}, type: DirectoryOrCreate}
        {{- if $files }}
        - name: files
          configMap: {name: {{ include "kubefpga.componentName" $this }}}
        {{- end }}
        {{- with $delivery.credentialsSecret }}
        - name: credentials
          secret: {secretName: {{ quote . }}, optional: true}
        {{- end }}
        {{- with $pullSecrets }}
        # Optional, since one that is missing must not take the node's cards out of service.
        - name: pull-secrets
          projected:
            sources:
              {{- range . }}
              - secret:
                  name: {{ quote . }}
                  optional: true
                  items: [{key: .dockerconfigjson, path: {{ quote . }}}]
              {{- end }}
        {{- end }}
        {{- with $values.topology.hostPath }}
        - name: topology
          hostPath: {path: {{ quote . }}, type: File}
        {{- end }}
        - name: store
          hostPath: {path: {{ quote $values.storeDir }}, type: DirectoryOrCreate}
        {{- if $emulate.cards }}
        - name: emulated-cards
          hostPath: {path: {{ quote $emulate.rootDir }}, type: DirectoryOrCreate}
        {{- end }}
        {{- with $values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
