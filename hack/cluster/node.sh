#!/bin/bash
# A throw-away single-node Kubernetes cluster that really runs containers.
#
#   node.sh up DIR             start it
#   node.sh exec DIR CMD...    run CMD inside it (kubectl, helm and ctr are set up)
#   node.sh pid DIR            print the PID of its init; fails if it is not up
#   node.sh down DIR           stop it; DIR and its logs are kept
#
# Everything lives in its own network, mount, PID, UTS, IPC and cgroup namespaces.
# The network has no link to the outside, host-wide sysctls are read-only, and
# killing the namespace's init ends every process. Needs root.
# There is no cluster DNS. DIR must not be under /run, /var/lib or /var/log.
# To restart a daemon:  node.sh exec DIR sh -c 'kill $(cat DIR/kubelet.pid)'
set -euo pipefail

self=$(realpath "$0")
# shellcheck source=hack/lib.sh
source "${self%/*}/../lib.sh"
# shellcheck source=hack/cluster/cgroups.sh
source "${self%/*}/cgroups.sh"

node=node1 node_ip=10.244.0.1 pod_net=10.244.0.0/24 service_net=10.96.0.0/24

# ---- Inside the namespaces ----

# Hands the cluster a private /run, /var/lib, /var/log, /sys and cgroup root.
isolate_mounts() {
	local version setting file
	version=$(cgroup_version)
	mount -t tmpfs tmpfs /run
	mkdir -p "$dir/node-var/lib" "$dir/node-var/log" /run/sysctl
	mount --bind "$dir/node-var/lib" /var/lib
	mount --bind "$dir/node-var/log" /var/log

	umount --recursive /sys
	mount -t sysfs -o ro sysfs /sys
	"mount_cgroups_v$version"

	# Only /proc/sys/net belongs to our namespaces. Kubelet insists on six
	# host-wide values, so it is shown plain files that already hold them.
	mount --bind /proc/sys/net /proc/sys/net
	mount --rbind /proc/sys /proc/sys
	mount -o remount,bind,ro /proc/sys
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		file=/run/sysctl/${setting//\//.}
		echo "${setting#*=}" >"$file"
		mount --bind "$file" "/proc/sys/${setting%=*}"
	done
	mount --make-rshared /
}

make_network() {
	hostname $node
	ip link set lo up
	# A fixed MAC, or the bridge's would change as pods come and go.
	ip link add cni0 address 02:00:00:00:00:01 type bridge
	ip address add $node_ip/24 dev cni0
	ip link set cni0 up
	# With no default route, connect() to a Service would fail before DNAT.
	ip route add $service_net dev cni0
	# A kernel that has it as a module does not load it for the bridge alone.
	[ -d /proc/sys/net/bridge ] || modprobe br_netfilter
	sysctl -q net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
}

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
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "/usr/lib/cni"
		conf_dir = "$dir/cni"
	END
	cat >"$dir/kubelet.yaml" <<-END
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
		authentication: {x509: {clientCAFile: "$dir/cp/pki/ca.crt"}}
		cgroupDriver: cgroupfs
		cgroupsPerQOS: false
		enforceNodeAllocatable: []
		protectKernelDefaults: true
		nodeStatusUpdateFrequency: 1s # so that allocatable follows the device plugin quickly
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
supervise() {
	while :; do
		"$@" &
		echo $! >"$dir/$1.pid"
		wait $! || true
		sleep 1
	done >>"$dir/$1.log" 2>&1 &
}

# import_image NAME COMMAND...: imports a busybox tree as localhost/NAME:test.
import_image() {
	local name=$1 layout=/run/images/$1 root=/run/images/root
	shift
	if [ ! -d $root ]; then
		mkdir -p $root/bin $root/tmp
		chmod 1777 $root/tmp
		cp "$(command -v busybox)" $root/bin/
		chroot $root /bin/busybox --install -s /bin
	fi
	umoci init --layout "$layout"
	umoci new --image "$layout:test"
	umoci insert --image "$layout:test" $root /
	umoci config --image "$layout:test" --config.env=PATH=/bin "${@/#/--config.cmd=}"
	tar -C "$layout" -c . | ctr images import --base-name "localhost/$name" -
}

node_is_usable() {
	kubectl wait node/$node --for=condition=Ready --timeout=0 &&
		[ -z "$(kubectl get node/$node -o 'jsonpath={.spec.taints}')" ] &&
		kubectl get serviceaccount/default configmap/kube-root-ca.crt &&
		iptables-save -t nat | grep 'default/kubernetes:https.*DNAT'
}

# PID 1 of the namespaces begins here. The groups that it enters become its cgroup root.
enter() {
	"enter_cgroups_v$(cgroup_version)" "k8s-node-$(md5sum <<<"$dir" | cut -c 1-12)" >"$dir/cgroups"
	exec unshare --cgroup "$self" init "$dir"
}

init() {
	local pki=$dir/cp/pki
	isolate_mounts
	make_network
	write_configs
	supervise containerd --config="$dir/containerd.toml"
	APISERVER_IP=$node_ip APISERVER_FLAGS="--kubelet-preferred-address-types=InternalIP
		--kubelet-client-certificate=$pki/admin.crt --kubelet-client-key=$pki/admin.key" \
		"${self%/*}/control-plane.sh" up "$dir/cp"
	supervise kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false \
		--secure-port=0 --root-ca-file="$pki/ca.crt" --use-service-account-credentials \
		--service-account-private-key-file="$pki/sa.key" \
		--flex-volume-plugin-dir=/var/lib/kubelet/volume-plugins
	supervise kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
	await 90 ctr version
	import_image pause sleep 2147483647
	import_image busybox sh
	supervise kubelet --config="$dir/kubelet.yaml" --kubeconfig="$KUBECONFIG" --node-ip=$node_ip --v=2
	supervise kube-proxy --config="$dir/kube-proxy.yaml"
	await 180 node_is_usable
	touch "$dir/ready"
	wait
}

# ---- Outside ----

# Prints the host PID of the namespaces' init; fails if the cluster is not up.
init_pid() {
	local pid
	[ -f "$dir/unshare.pid" ] && pid=$(pgrep -P "$(<"$dir/unshare.pid")") &&
		grep -qsxzF -- "$dir" "/proc/$pid/cmdline" && echo "$pid"
}

check_machine() {
	local tool
	[ "$(id -u)" = 0 ] || die "the one-node cluster needs root"
	case $dir/ in
	/run/* | /var/lib/* | /var/log/*) die "the cluster cannot see $dir: it has its own ${dir%/*}" ;;
	esac
	for tool in containerd runc busybox umoci iptables ip kubelet kube-proxy /usr/lib/cni/bridge; do
		have $tool || die "$tool is missing; hack/setup.sh installs it"
	done
}

up() {
	if init_pid >/dev/null; then die "$dir is already up"; fi
	check_machine
	mkdir -p "$dir"
	down
	rm -rf "$dir/node-var" "$dir"/*.log
	setsid unshare --net --mount --pid --uts --ipc --fork --kill-child --mount-proc \
		--propagation private "$self" enter "$dir" </dev/null >"$dir/init.log" 2>&1 &
	echo $! >"$dir/unshare.pid"
	until [ -e "$dir/ready" ]; do
		if ! kill -0 $! 2>/dev/null; then
			down
			die "did not start: $(tail -n 5 "$dir/init.log")"
		fi
		sleep 0.2
	done
}

down() {
	local pid group
	if pid=$(init_pid); then
		kill -KILL "$pid"
		await 30 test ! -e "/proc/$pid"
	fi
	if [ -f "$dir/cgroups" ]; then
		while read -r group; do
			[ ! -d "$group" ] || await 10 find "$group" -depth -type d -delete
		done <"$dir/cgroups"
	fi
	rm -f "$dir/cgroups" "$dir/ready" "$dir"/*.pid "$dir"/cp/*.pid
}

[ $# -ge 2 ] || die "usage: ${0##*/} up DIR | exec DIR CMD... | pid DIR | down DIR"
command=$1 dir=$(realpath -m "$2")
shift 2
export KUBECONFIG=$dir/cp/kubeconfig KUBECACHEDIR=$dir/cache CONTAINERD_NAMESPACE=k8s.io
case $command in
up | down) $command ;;
pid) init_pid ;;
enter | init)
	[ $$ = 1 ] || die "$command is internal"
	$command
	;;
exec)
	pid=$(init_pid) || die "$dir is not up"
	exec nsenter --target "$pid" --net --mount --pid --uts --ipc --wdns="$PWD" -- "$@"
	;;
*) die "unknown command: $command" ;;
esac
