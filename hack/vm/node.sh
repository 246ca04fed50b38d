#!/bin/bash
# In the guest: makes it node2 of the cluster in FIRST, and runs until the guest ends.
#
#   node.sh FIRST DIR IMAGE_ARCHIVE...    logs go to DIR
#
# Unlike hack/cluster/node.sh this takes the whole machine, as on a real node: the root of cgroup v2,
# a writable /sys, and a kernel that panics on an oops. Its one link leads to the cluster's bridge.
set -euo pipefail
# Debian's programs before busybox's.
PATH=/usr/bin:/usr/sbin:/tools
# shellcheck source=hack/lib.sh
source "${BASH_SOURCE[0]%/*}/../lib.sh"
# shellcheck source=hack/cluster/daemons.sh
source "$repo/hack/cluster/daemons.sh"

grep -qw kubefpga.guest /proc/cmdline || die "this runs only in the guest of test/driver"
first=$1 dir=$2
shift 2
first_ip=10.244.0.1 node_ip=10.244.2.1 pod_net=10.244.2.0/24
export KUBECONFIG=$first/cp/kubeconfig CONTAINERD_NAMESPACE=k8s.io
# Every instruction is emulated, so the daemons do less of their chores.
export GOGC=400
status_period=3s
# What a node needs for pods that run OPAE, with the huge pages below.
devices_follow_user=true

prepare_machine() {
	load-modules virtio_net overlay bridge veth
	sysctl -q "${kubelet_sysctls[@]}" net.ipv4.ip_forward=1 vm.nr_hugepages=32
	mkdir -p /dev/pts /dev/shm
	mount -t devpts devpts /dev/pts
	mount --make-rshared /
	ln -s /run /var/run
	echo root:x:0:0::/:/bin/sh >/etc/passwd
	touch /etc/hosts /etc/resolv.conf
	tr -d - </proc/sys/kernel/random/boot_id >/etc/machine-id
}

make_network() {
	hostname node2
	ip -batch - <<-END
		link set lo up
		link add cni0 address 02:00:00:00:00:02 type bridge
		link set eth0 master cni0 up
		address add $node_ip/24 dev cni0
		link set cni0 up
		route add $cluster_net dev cni0
		# The first node's kube-proxy serves this one too.
		route add $service_net via $first_ip
	END
}

prepare_machine
make_network
write_configs
echo "makeIPTablesUtilChains: false" >>"$dir/kubelet.yaml"
supervise containerd --config="$dir/containerd.toml"
await 240 test -S /run/containerd/containerd.sock
for archive; do ctr images import "$archive"; done
supervise kubelet --config="$dir/kubelet.yaml" --kubeconfig="$KUBECONFIG" --node-ip=$node_ip \
	--housekeeping-interval=1m --v=2
wait
