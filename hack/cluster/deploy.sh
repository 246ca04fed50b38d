#!/bin/bash
# Installs the chart on a cluster from node.sh, in region mode, on emulated cards.
# Run it again after `make image` or a change to the chart: pods restart if they are affected.
# Run it again after adding a node too, which has no image until then.
#
#   deploy.sh DIR [HELM_FLAG...]
#
# The release is kubefpga, in kubefpga-system. The store is DIR/store; the cards are in DIR/cards.
set -euo pipefail
# shellcheck source=hack/lib.sh
source "${BASH_SOURCE[0]%/*}/../lib.sh"

[ $# -ge 1 ] || die "usage: ${0##*/} DIR [HELM_FLAG...]"
dir=$(realpath "$1")
shift
archive=$repo/build/kubefpga-image.tar namespace=kubefpga-system
[ -f "$archive" ] || die "$archive is missing; run make image"

inside() {
	"$repo/hack/cluster/node.sh" exec "$dir" "$@"
}

# True when the webhook itself refuses a pod. Its Service is wired up a moment after it is ready.
webhook_answers() {
	local answer
	answer=$(inside kubectl run probe --image=none --dry-run=server --override-type=strategic \
		--overrides='{"spec": {"containers": [{"name": "probe",
			"resources": {"limits": {"fpga.intel.com/unmapped": 1}}}]}}' 2>&1) || true
	echo "$answer"
	[[ $answer == *"denied the request"* ]]
}

for node in "$dir" "$dir"/node[2-9]; do
	if [ "$node" = "$dir" ] || [ -e "$node/ready" ]; then
		"$repo/hack/cluster/node.sh" exec "$node" ctr images import "$archive" >/dev/null
	fi
done
mkdir -p "$dir/store" "$dir/cards"
inside kubectl apply --filename=- >/dev/null <<-END
	apiVersion: v1
	kind: Namespace
	metadata: {name: $namespace, labels: {pod-security.kubernetes.io/enforce: privileged}}
END
# The tag never changes, so an annotation tells Kubernetes that the image has.
digest=$(sha256sum <"$archive" | cut -c 1-16)
inside helm upgrade --install kubefpga "$repo/charts/kubefpga" --namespace=$namespace \
	--values="$repo/hack/cluster/values.yaml" --reset-values --wait --timeout=4m \
	--set-string="agent.storeDir=$dir/store,agent.emulate.rootDir=$dir/cards" \
	--set-string={webhook,controller,agent}".podAnnotations.image-digest=$digest" "$@"
await 90 webhook_answers
