#!/bin/bash
# Shows a pod's way from a function's name to a card that holds it. Only the cards are emulated.
# Without root it shows admission alone, on a control plane. `make demo` sets up and builds first.
#
#   demo.sh [--keep]    run it; --keep leaves the cluster up to explore
#   demo.sh down DIR    remove a cluster that was kept
set -euo pipefail
# shellcheck source=hack/lib.sh
source "${BASH_SOURCE[0]%/*}/lib.sh"

pod=docs/examples/function-pod.yaml files_port=8000
bold='' plain=''
if [ -t 1 ] && [ -z "${NO_COLOR:-}" ]; then bold=$'\e[1m' plain=$'\e[0m'; fi

step() {
	printf '\n%s%s%s\n' "$bold" "$*" "$plain"
}

indent() {
	sed 's/^/    /'
}

# Shows a command and runs it.
show() {
	echo "  \$ $*"
	"$@" 2>&1 | indent
}

# Runs a command, and shows its output only if it fails.
quietly() {
	local output
	output=$("$@" 2>&1) || die "$* failed:"$'\n'"$output"
}

kubefpga() {
	build/kubefpga "$@"
}

kubectl() {
	"${enter[@]}" kubectl "$@"
}

# ---- The two kinds of cluster ----

start_node() {
	enter=(hack/cluster/node.sh exec "$dir")
	step "Starting a one-node cluster: etcd, kube-apiserver, scheduler, kubelet, containerd"
	hack/cluster/node.sh up "$dir"
	step "Installing charts/kubefpga with Helm, in mode dra, on an emulated Alveo and Arria 10"
	quietly hack/cluster/deploy.sh "$dir" --values=hack/demo-values.yaml
	show kubectl get pods --namespace kubefpga-system
}

webhook_port() {
	jq 'select(.msg == "serving admission").port' "$dir/webhook.log" | grep .
}

# The chart's own webhook configuration, pointed at a process on loopback.
register_webhook() {
	helm template kubefpga charts/kubefpga --kube-version=1.32.0 \
		--show-only=templates/webhook-configuration.yaml 2>/dev/null |
		kubectl create --filename=- --dry-run=client --output=json |
		jq --arg url "https://127.0.0.1:$(webhook_port)/pods" --rawfile ca "$dir/cp/pki/ca.crt" \
			'.webhooks[].clientConfig = {url: $url, caBundle: ($ca | @base64)}' |
		kubectl create --filename=- >/dev/null
}

start_control_plane() {
	enter=(env "KUBECONFIG=$dir/cp/kubeconfig" "KUBECACHEDIR=$dir/cache")
	echo "Without root no container can run, so this shows admission alone."
	echo "Run it as root to see the card programmed too."
	step "Starting etcd, kube-apiserver and the webhook"
	quietly hack/cluster/control-plane.sh up "$dir/cp"
	show kubectl apply --filename crds/
	quietly kubectl wait --for=condition=Established --filename crds/
	# The API server's certificate is for 127.0.0.1, so it serves the webhook too.
	build/kubefpga webhook --kubeconfig="$dir/cp/kubeconfig" --log-format=json \
		--listen=127.0.0.1:0 --health-listen=127.0.0.1:0 \
		--tls-cert="$dir/cp/pki/apiserver.crt" --tls-key="$dir/cp/pki/apiserver.key" \
		</dev/null >"$dir/webhook.log" 2>&1 &
	echo $! >"$dir/webhook.pid"
	disown
	await 60 webhook_port
	register_webhook
}

remove_cluster() {
	if [ -f "$dir/webhook.pid" ]; then
		if grep -qsF -- "$dir/" "/proc/$(<"$dir/webhook.pid")/cmdline"; then
			kill -KILL "$(<"$dir/webhook.pid")"
		fi
	fi
	if [ -f "$dir/unshare.pid" ]; then
		hack/cluster/node.sh down "$dir"
	else
		hack/cluster/control-plane.sh down "$dir/cp"
	fi
	rm -rf "$dir"
}

finish() {
	trap '' INT TERM HUP PIPE
	if [ -z "$keep" ]; then
		remove_cluster
		echo "The cluster has been removed. KEEP=1 leaves it up to explore."
		return
	fi
	echo "The cluster is still up."
	echo "  Explore it: ${enter[*]} $(type -P kubectl) get pods,fpgafunctions"
	echo "  Remove it:  hack/demo.sh down $dir"
}

# ---- The story ----

pod_is_denied() {
	[[ $(kubectl create --filename $pod --dry-run=server 2>&1) == *"denied the request"* ]]
}

# What admission changes in the pod on standard input.
summarize() {
	jq --raw-output '
		(.spec.containers[0].resources.limits // {} | to_entries[] | "limit       \(.key): \(.value)"),
		((.spec.resourceClaims // [])[] | "claim       from template \(.resourceClaimTemplateName)"),
		(.metadata.annotations // {} | to_entries[] | "annotation  \(.key): \(.value)")' | indent
}

show_denial() {
	step "A namespace may use only the functions that it is given"
	await 60 pod_is_denied
	show kubectl create --filename $pod || true
}

# The server is in the node's namespaces, and so ends with it.
serve_files() {
	files_host=$(kubectl get nodes --output=json |
		jq --raw-output '.items[0].status.addresses[] | select(.type == "InternalIP").address')
	"${enter[@]}" python3 -m http.server --bind "$files_host" --directory "$dir/files" $files_port \
		</dev/null &>"$dir/files.log" &
	disown
	await 60 "${enter[@]}" curl --fail --silent --noproxy '*' "http://$files_host:$files_port/"
}

# make_build NAME FORMAT INTERFACE_ID AFU_ID
make_build() {
	local file=$dir/files/$1.$2
	quietly kubefpga emulate bitstream --format "$2" --interface-id "$3" --afu-id "$4" --out "$file"
	builds+=("$file" --name "$1" --url "http://$files_host:$files_port/$1.$2")
}

declare_function() {
	local builds=()
	step "An FpgaFunction gives it a function, with an xclbin for the Alveo first, and then a GBS"
	make_build compress-u55c xclbin b7ac1abe1e3e1cb686d5a81232452676 c0de0000000000000000000000000001
	make_build compress-arria10 gbs 69528db6eb31577a8c3668f9faa081f6 c0de0000000000000000000000000002
	echo "  \$ kubefpga bitstream manifest --function compress FILE --url URL ... | kubectl apply -f -"
	kubefpga bitstream manifest --function compress "${builds[@]}" | kubectl apply --filename=- | indent
}

# Else the scheduler would prefer the one card that it knows to need no load.
both_cards_are_loaded() {
	[ "$(kubectl get resourceslices --output=yaml | grep -c 'string: c0de0')" = 2 ]
}

await_delivery() {
	step "The node downloads and verifies both files, and an idle card tries each"
	quietly kubectl wait bitstreams --all --for=condition=Ready --timeout=120s
	quietly kubectl wait fpgafunction/compress --for=condition=Available --timeout=120s
	await 120 both_cards_are_loaded
	show kubectl get bitstreams
	show kubectl get fpgafunctions
	show kubectl get fpgadevices
}

admit_pod() {
	step "The pod as it was written"
	kubectl create --filename $pod --dry-run=client --output=json | summarize
	step "The pod after admission"
	kubectl create --filename $pod --output=json | summarize
}

has_printed() {
	[[ $(kubectl logs "$1" 2>&1) == *"its vendor"* ]]
}

show_output() {
	await 180 has_printed "$1"
	show kubectl logs "$1"
}

run_pods() {
	step "The pod gets the Alveo, which holds the function before the container starts"
	show_output job
	step "While that is busy, the same pod gets Intel's card, and the build for it"
	sed 's/name: job/name: job-2/' $pod | kubectl create --filename=- | indent
	show_output job-2
	show kubectl get fpgadevices
}

# ---- Main ----

keep='' enter=() files_host=files.example.com
case "$#:${1:-}" in
0:) ;;
1:--keep) keep=1 ;;
2:down)
	dir=$(realpath "$2")
	[[ $dir == */kubefpga-demo-* && -d $dir/cp ]] || die "$2 is not a demo's folder"
	cd "$repo"
	remove_cluster
	exit
	;;
*) die "usage: ${0##*/} [--keep] | down DIR" ;;
esac

cd "$repo"
dir=$(mktemp -d --tmpdir kubefpga-demo-XXXXXX)
mkdir "$dir/files"
trap finish EXIT
trap 'keep=; echo; exit 130' INT TERM HUP

if [ "$(id -u)" = 0 ]; then
	start_node
	show_denial
	serve_files
	declare_function
	await_delivery
	admit_pod
	run_pods
else
	start_control_plane
	show_denial
	declare_function
	admit_pod
fi
step "Done in $SECONDS s"
