# shellcheck shell=bash disable=SC2034,SC2154
# The daemons of a test node, whether that is in namespaces or in a guest. Source it, and set:
#
#   dir, first   the folders of this node and of the cluster's first
#   pod_net      this node's part of $cluster_net

cluster_net=10.244.0.0/16 service_net=10.96.0.0/24
# Kubelet insists on these, which hold for the whole kernel.
kubelet_sysctls=(vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000)

write_configs() {
	mkdir -p "$dir/cni"
	cat >"$dir/cni/10-bridge.conflist" <<-END
		{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
		  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
		  "ipam": {"type": "host-local", "subnet": "$pod_net"}}]}
	END
	cat >"$dir/containerd.toml" <<-END
		version = 2
		disabled_plugins = ["io.containerd.internal.v1.opt"] # would create /opt/containerd
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "localhost/pause:test"
		restrict_oom_score_adj = true # lowering it needs CAP_SYS_RESOURCE
		disable_apparmor = true
		disable_hugetlb_controller = true
		enable_cdi = ${ENABLE_CDI:-true}
		device_ownership_from_security_context = ${devices_follow_user:-false}
		cdi_spec_dirs = ["/var/run/cdi"]
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "/usr/lib/cni"
		conf_dir = "$dir/cni"
	END
	cat >"$dir/kubelet.yaml" <<-END
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
		authentication: {x509: {clientCAFile: "$first/cp/pki/ca.crt"}}
		cgroupDriver: cgroupfs
		enforceNodeAllocatable: []
		protectKernelDefaults: true
		nodeStatusUpdateFrequency: ${status_period:-1s} # so that allocatable follows quickly
		nodeStatusReportFrequency: 5m # else it would follow the above, with nothing to report
		failSwapOn: false
		oomScoreAdj: $(</proc/self/oom_score_adj)
		maxOpenFiles: $(ulimit -Hn)
		resolvConf: ""
		clusterDNS: [127.0.0.1] # nothing answers, but without one each pod gets a warning
		volumePluginDir: /var/lib/kubelet/volume-plugins
		evictionHard: {memory.available: 0%}
		imageGCHighThresholdPercent: 100
		localStorageCapacityIsolation: false
	END
	cat >"$dir/kube-proxy.yaml" <<-END
		apiVersion: kubeproxy.config.k8s.io/v1alpha1
		kind: KubeProxyConfiguration
		clientConnection: {kubeconfig: "$KUBECONFIG"}
		mode: iptables
		clusterCIDR: $pod_net
		oomScoreAdj: $(</proc/self/oom_score_adj)
		conntrack: {maxPerCore: 0, min: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
	END
}

# supervise NAME ARG...: keeps a daemon running; log in NAME.log, PID in NAME.pid.
# One that has ended stays down while there is a NAME.off.
supervise() {
	while :; do
		while [ -e "$dir/$1.off" ]; do sleep 0.1; done
		"$@" &
		echo $! >"$dir/$1.pid"
		wait $! || true
		sleep 1
	done >>"$dir/$1.log" 2>&1 &
}
