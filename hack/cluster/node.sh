#!/bin/bash
# A throw-away Kubernetes cluster that really runs containers. DIR is its first node.
#
#   node.sh up DIR             start it
#   node.sh exec DIR CMD...    run CMD inside it (kubectl, helm and ctr are set up)
#   node.sh reboot DIR         imitate a reboot: its pods and /run go, the control plane stays
#   node.sh pid DIR            print the PID of its init; fails if it is not up
#   node.sh down DIR           stop it and every further node; DIR and its logs are kept
#
# DIR/node2 to DIR/node9 are further nodes of a cluster that is up. They take those verbs, of which
# down is a power cut, since no peer is told of it. They also take:
#
#   node.sh cut DIR/nodeN         drop all that it sends and is sent, while it runs on
#   node.sh mend DIR/nodeN        undo that
#   node.sh power-on DIR/nodeN    as up, but with the /var/lib that it had
#
# Each node lives in its own network, mount, PID, UTS, IPC and cgroup namespaces.
# The network has no link to the outside, host-wide sysctls are read-only, and
# killing a node's init ends its every process. Needs root.
# There is no cluster DNS. DIR must not be under /run, /var/lib or /var/log.
# A further node sees its own DIR/nodeN/cards and DIR/nodeN/store as DIR/cards and DIR/store.
# To restart a daemon:  node.sh exec DIR sh -c 'kill $(cat DIR/kubelet.pid)'
#
# Environment:
#   CONTROLLER_MANAGER_FLAGS  further flags of kube-controller-manager
#   ENABLE_CDI                false leaves CDI off, as containerd 1.7 has it; for up and reboot
set -euo pipefail

self=$(realpath "$0")
# shellcheck source=hack/lib.sh
source "${self%/*}/../lib.sh"
# shellcheck source=hack/cluster/cgroups.sh
source "${self%/*}/cgroups.sh"
# shellcheck source=hack/cluster/daemons.sh
source "${self%/*}/daemons.sh"

is_first() {
	[ "$dir" = "$first" ]
}

# ---- Inside the namespaces ----

# Hands the node a private /run, /var/lib, /var/log, /sys and cgroup root.
isolate_mounts() {
	local version folder setting file
	version=$(cgroup_version)
	mount -t tmpfs tmpfs /run
	mkdir -p "$dir/node-var/lib" "$dir/node-var/log" /run/sysctl
	mount --bind "$dir/node-var/lib" /var/lib
	mount --bind "$dir/node-var/log" /var/log
	if ! is_first; then
		# A DaemonSet names the same host paths on every node.
		for folder in cards store; do
			mkdir -p "$dir/$folder" "$first/$folder"
			mount --bind "$dir/$folder" "$first/$folder"
		done
	fi

	umount --recursive /sys
	mount -t sysfs -o ro sysfs /sys
	"mount_cgroups_v$version"

	# Only /proc/sys/net belongs to our namespaces. Kubelet insists on six
	# host-wide values, so it is shown plain files that already hold them.
	mount --bind /proc/sys/net /proc/sys/net
	mount --rbind /proc/sys /proc/sys
	mount -o remount,bind,ro /proc/sys
	for setting in "${kubelet_sysctls[@]}"; do
		file=/run/sysctl/${setting//\//.}
		echo "${setting#*=}" >"$file"
		mount --bind "$file" "/proc/sys/${setting%=*}"
	done
	mount --make-rshared /
}

make_network() {
	hostname "$node"
	ip link set lo up
	# A fixed MAC, or the bridge's would change as pods come and go.
	ip link add cni0 address "02:00:00:00:00:0$number" type bridge
	ip address add "$node_ip/24" dev cni0
	ip link set cni0 up
	# With no default route, connect() to a Service would fail before DNAT.
	ip route add $service_net dev cni0
	# A kernel that has it as a module does not load it for the bridge alone.
	[ -d /proc/sys/net/bridge ] || modprobe br_netfilter
	sysctl -q net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
	if ! is_first; then
		await 60 ip link set uplink master cni0 up # plug_in makes it
		ip route add $cluster_net dev cni0
	fi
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
	kubectl wait "node/$node" --for=condition=Ready --timeout=0 &&
		[ -z "$(kubectl get "node/$node" -o 'jsonpath={.spec.taints}')" ] &&
		kubectl get serviceaccount/default configmap/kube-root-ca.crt &&
		iptables-save -t nat | grep 'default/kubernetes:https.*DNAT'
}

# PID 1 of the namespaces begins here. The groups that it enters become its cgroup root.
enter() {
	"enter_cgroups_v$(cgroup_version)" "k8s-node-$(md5sum <<<"$dir" | cut -c 1-12)" >"$dir/cgroups"
	exec unshare --cgroup "$self" init "$dir"
}

start_control_plane() {
	local pki=$dir/cp/pki
	APISERVER_IP=$node_ip APISERVER_FLAGS="--kubelet-preferred-address-types=InternalIP
		--kubelet-client-certificate=$pki/admin.crt --kubelet-client-key=$pki/admin.key" \
		"${self%/*}/control-plane.sh" up "$dir/cp"
	# shellcheck disable=SC2086 # the flags are a list of words
	supervise kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false \
		--secure-port=0 --root-ca-file="$pki/ca.crt" --use-service-account-credentials \
		--service-account-private-key-file="$pki/sa.key" \
		--flex-volume-plugin-dir=/var/lib/kubelet/volume-plugins ${CONTROLLER_MANAGER_FLAGS:-}
	supervise kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
}

init() {
	isolate_mounts
	make_network
	write_configs
	supervise containerd --config="$dir/containerd.toml"
	if is_first; then start_control_plane; fi
	await 90 ctr version
	if [ -z "$(ctr images list --quiet name==localhost/busybox:test)" ]; then
		import_image pause sleep 2147483647
		import_image busybox sh
	fi
	supervise kubelet --config="$dir/kubelet.yaml" --kubeconfig="$KUBECONFIG" \
		--node-ip="$node_ip" --v=2
	supervise kube-proxy --config="$dir/kube-proxy.yaml"
	await 180 node_is_usable
	touch "$dir/ready"
	wait
}

has_no_containers() {
	[ -z "$(runc --root /run/containerd/runc/k8s.io list --quiet)" ]
}

# The kernel and the control plane run on, and so the boot ID stays. Cards keep what they hold.
reboot_inside() {
	local daemon container shim
	for daemon in kubelet containerd; do
		touch "$dir/$daemon.off"
		kill -KILL "$(<"$dir/$daemon.pid")" || true
	done
	# Deleting a container removes its cgroup, which would else delay kubelet's start by seconds.
	for container in $(runc --root /run/containerd/runc/k8s.io list --quiet); do
		shim=/run/containerd/io.containerd.runtime.v2.task/k8s.io/$container
		shim=$(ps -o ppid= -p "$(<"$shim/init.pid")") && kill -KILL "${shim// /}"
		runc --root /run/containerd/runc/k8s.io delete --force "$container"
	done
	await 30 has_no_containers
	findmnt --list --noheadings --output TARGET | { grep -E '^/run/(containerd|netns)/' || true; } |
		sort --reverse | xargs --no-run-if-empty umount --lazy
	rm -rf /run/containerd /run/netns/* /run/cdi /run/kubefpga-agent
	write_configs
	rm "$dir"/{containerd,kubelet}.off
	await 90 ctr version
}

# ---- Outside ----

# Prints the host PID of the namespaces' init; fails if the node is not up.
init_pid() {
	local parent
	# Its own command line would not do, since that is empty during each of its execs.
	[ -f "$dir/unshare.pid" ] && parent=$(<"$dir/unshare.pid") &&
		grep -qsxzF -- "$dir" "/proc/$parent/cmdline" && pgrep -P "$parent"
}

check_machine() {
	local tool
	[ "$(id -u)" = 0 ] || die "the cluster needs root"
	case $dir/ in
	/run/* | /var/lib/* | /var/log/*) die "the cluster cannot see $dir: it has its own ${dir%/*}" ;;
	esac
	for tool in containerd runc busybox umoci iptables ip kubelet kube-proxy /usr/lib/cni/bridge; do
		have $tool || die "$tool is missing; hack/setup.sh installs it"
	done
}

# Runs ip in the first node's network, whose bridge is the switch between the nodes.
switch_ip() {
	local pid
	pid=$(dir=$first init_pid) || die "$first is not up"
	nsenter --target "$pid" --net ip "$@"
}

# Joins this node's bridge to the first's. Neither end of the link is ever in the machine's network.
plug_in() {
	await 60 init_pid
	switch_ip link add "$node" up master cni0 type veth peer name uplink netns "$(init_pid)"
	switch_ip route replace "$pod_net" dev cni0
}

is_plugged_in() {
	(switch_ip link show "$node") &>/dev/null
}

# The link keeps its carrier and the routes stay, so neither side is told.
cut_link() {
	switch_ip link set "$node" nomaster
}

mend_link() {
	switch_ip link set "$node" master cni0
}

only_further() {
	! is_first || die "$command is for a further node, such as $dir/node2"
}

prepare() {
	if init_pid >/dev/null; then die "$dir is already up"; fi
	is_first || dir=$first init_pid >/dev/null || die "$first is not up"
	check_machine
	mkdir -p "$dir"
	down
}

boot() {
	setsid unshare --net --mount --pid --uts --ipc --fork --kill-child --mount-proc \
		--propagation private "$self" enter "$dir" </dev/null >>"$dir/init.log" 2>&1 &
	echo $! >"$dir/unshare.pid"
	is_first || plug_in
	until [ -e "$dir/ready" ]; do
		if ! kill -0 $! 2>/dev/null; then
			down
			die "did not start: $(tail -n 5 "$dir/init.log")"
		fi
		sleep 0.2
	done
}

up() {
	prepare
	rm -rf "$dir/node-var" "$dir"/*.log
	boot
}

power_on() {
	prepare
	boot
}

down() {
	local further pid group
	if is_first; then
		for further in "$dir"/node[2-9]; do
			[ ! -f "$further/unshare.pid" ] || "$self" down "$further"
		done
	elif is_plugged_in; then
		# First, or the kernel would close the node's connections for it.
		switch_ip link delete "$node"
	fi
	if pid=$(init_pid); then
		kill -KILL "$pid"
		await 30 test ! -e "/proc/$pid"
	fi
	if [ -f "$dir/cgroups" ]; then
		while read -r group; do
			[ ! -d "$group" ] || await 10 find "$group" -depth -type d -delete
		done <"$dir/cgroups"
	fi
	rm -f "$dir/cgroups" "$dir/ready" "$dir"/*.pid "$dir"/*.off "$dir"/cp/*.pid
}

[ $# -ge 2 ] || die "usage: ${0##*/} up|pid|reboot|down|cut|mend|power-on DIR | exec DIR CMD..."
command=$1 dir=$(realpath -m "$2")
shift 2
if [[ $dir =~ ^(.*)/node([2-9])$ && -f ${BASH_REMATCH[1]}/cp/kubeconfig ]]; then
	first=${BASH_REMATCH[1]} number=${BASH_REMATCH[2]} subnet=10.244.${BASH_REMATCH[2]}
else
	first=$dir number=1 subnet=10.244.0
fi
node=node$number node_ip=$subnet.1 pod_net=$subnet.0/24
export KUBECONFIG=$first/cp/kubeconfig KUBECACHEDIR=$first/cache CONTAINERD_NAMESPACE=k8s.io
case $command in
up | down) $command ;;
cut) only_further && cut_link ;;
mend) only_further && mend_link ;;
power-on) only_further && power_on ;;
pid) init_pid ;;
reboot) exec "$self" exec "$dir" "$self" reboot-inside "$dir" ;;
reboot-inside)
	grep -qsxzF -- "$dir" /proc/1/cmdline || die "$command is internal"
	reboot_inside
	;;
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
