#!/bin/bash
# A throw-away Kubernetes control plane: etcd and kube-apiserver on loopback.
#
#   control-plane.sh up DIR               start it; prints the path of an admin kubeconfig
#   control-plane.sh stop-apiserver DIR   kill kube-apiserver; etcd keeps its data
#   control-plane.sh start-apiserver DIR  start it again on the same port
#   control-plane.sh down DIR             stop both; DIR and its logs are kept
#
# Needs no root. No controller runs, so nothing creates default ServiceAccounts
# or collects garbage; the ServiceAccount admission plugin is off for that reason,
# unless APISERVER_IP says that this is part of a whole cluster.
#
# Environment:
#   K8S_BIN          a folder to search for etcd and kube-apiserver before .tools/bin and PATH
#   APISERVER_IP     address to bind and advertise (default 127.0.0.1)
#   APISERVER_FLAGS  further flags of kube-apiserver
set -euo pipefail

# shellcheck source=hack/lib.sh
source "${BASH_SOURCE[0]%/*}/../lib.sh"

ip=${APISERVER_IP:-127.0.0.1}
flags=${APISERVER_FLAGS:-}
if [ "$ip" = 127.0.0.1 ]; then
	# Endpoints may not hold a loopback address, so do not try to publish one.
	flags="--endpoint-reconciler-type=none --disable-admission-plugins=ServiceAccount $flags"
	# No proxy stands behind a Service's address here, so a call to a webhook would leave this
	# machine for whoever has that address. Routed by endpoints, of which there are none, it fails.
	flags="--enable-aggregator-routing=true $flags"
fi

# Prints three distinct free loopback ports.
free_ports() {
	python3 -c 'import socket
socks = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
print(*(s.getsockname()[1] for s in socks))'
}

# issue NAME SUBJECT EXTENSIONS: writes pki/NAME.{key,crt}, signed by the CA.
issue() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 \
		-CA "$dir/pki/ca.crt" -CAkey "$dir/pki/ca.key" -subj "$2" \
		-addext basicConstraints=CA:FALSE -addext "$3" \
		-keyout "$dir/pki/$1.key" -out "$dir/pki/$1.crt" 2>>"$dir/openssl.log"
}

make_pki() {
	install -d -m 700 "$dir/pki"
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 \
		-subj /CN=test-ca -keyout "$dir/pki/ca.key" -out "$dir/pki/ca.crt" 2>"$dir/openssl.log"
	issue apiserver /CN=kube-apiserver \
		"subjectAltName=IP:$ip,IP:10.96.0.1,DNS:kubernetes.default.svc"
	issue admin /O=system:masters/CN=admin extendedKeyUsage=clientAuth
	openssl ecparam -name prime256v1 -genkey -noout -out "$dir/pki/sa.key"
}

# start NAME ARG...: runs a daemon, with its log in NAME.log and PID in NAME.pid.
start() {
	"$@" </dev/null >>"$dir/$1.log" 2>&1 &
	echo $! >"$dir/$1.pid"
}

# True if NAME.pid names a live process of this DIR (PIDs get reused).
running() {
	[ -f "$dir/$1.pid" ] && grep -qsF -- "$dir/" "/proc/$(<"$dir/$1.pid")/cmdline"
}

start_etcd() {
	local client peer
	read -r client peer _ <"$dir/ports"
	# etcd 3.4 runs on arm64 only when asked to.
	[ "$(uname -m)" != aarch64 ] || export ETCD_UNSUPPORTED_ARCH=arm64
	start etcd --name=test --data-dir="$dir/etcd-data" --logger=zap --unsafe-no-fsync \
		--listen-client-urls="http://127.0.0.1:$client" \
		--advertise-client-urls="http://127.0.0.1:$client" \
		--listen-peer-urls="http://127.0.0.1:$peer" \
		--initial-advertise-peer-urls="http://127.0.0.1:$peer" \
		--initial-cluster="test=http://127.0.0.1:$peer"
}

start_apiserver() {
	local client port ip flags deadline=$((SECONDS + 180))
	read -r client _ port <"$dir/ports"
	read -r ip flags <"$dir/apiserver-settings"
	if running kube-apiserver; then die "kube-apiserver is already running in $dir"; fi
	# shellcheck disable=SC2086 # $flags is a list of words
	start kube-apiserver --etcd-servers="http://127.0.0.1:$client" \
		--bind-address="$ip" --advertise-address="$ip" --secure-port="$port" \
		--tls-cert-file="$dir/pki/apiserver.crt" --tls-private-key-file="$dir/pki/apiserver.key" \
		--client-ca-file="$dir/pki/ca.crt" --authorization-mode=Node,RBAC \
		--service-account-issuer=https://kubernetes.default.svc \
		--service-account-key-file="$dir/pki/sa.key" \
		--service-account-signing-key-file="$dir/pki/sa.key" \
		--service-cluster-ip-range=10.96.0.0/24 --allow-privileged $flags

	until answers "$port" /readyz && answers "$port" /api/v1/namespaces/default; do
		sleep 0.2
		if ! running etcd || ! running kube-apiserver || ((SECONDS > deadline)); then
			down
			die "did not become ready; see $dir/*.log"
		fi
	done
}

# answers PORT PATH
answers() {
	curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null --cacert "$dir/pki/ca.crt" \
		--cert "$dir/pki/admin.crt" --key "$dir/pki/admin.key" "https://$ip:$1$2"
}

write_kubeconfig() {
	local port
	read -r _ _ port <"$dir/ports"
	cat >"$dir/kubeconfig" <<-END
		apiVersion: v1
		kind: Config
		current-context: test
		contexts: [{name: test, context: {cluster: test, user: admin}}]
		clusters:
		- name: test
		  cluster: {server: "https://$ip:$port", certificate-authority: "$dir/pki/ca.crt"}
		users:
		- name: admin
		  user: {client-certificate: "$dir/pki/admin.crt", client-key: "$dir/pki/admin.key"}
	END
	chmod 600 "$dir/kubeconfig"
}

up() {
	if running etcd || running kube-apiserver; then die "$dir is already up"; fi
	if ! have etcd || ! have kube-apiserver; then
		die "etcd or kube-apiserver is missing; hack/setup.sh installs them"
	fi
	mkdir -p "$dir"
	rm -rf "$dir/etcd-data" "$dir/etcd.log" "$dir/kube-apiserver.log"
	make_pki
	free_ports >"$dir/ports"
	echo "$ip ${flags//$'\n'/ }" >"$dir/apiserver-settings"
	write_kubeconfig
	start_etcd
	start_apiserver
	echo "$dir/kubeconfig"
}

# The state is disposable, so there is nothing to shut down gracefully.
stop() {
	local pid
	if running "$1"; then
		pid=$(<"$dir/$1.pid")
		kill -KILL "$pid"
		# The port is free only once the last thread has gone.
		while grep -qsE '^State:\s+[^Z[:space:]]' "/proc/$pid"/task/*/status; do sleep 0.05; done
	fi
	rm -f "$dir/$1.pid"
}

down() {
	stop kube-apiserver
	stop etcd
}

[ $# = 2 ] || die "usage: ${0##*/} up|stop-apiserver|start-apiserver|down DIR"
dir=$(realpath -m "$2")
case $1 in
up | down) $1 ;;
stop-apiserver) stop kube-apiserver ;;
start-apiserver) start_apiserver ;;
*) die "unknown command: $1" ;;
esac
