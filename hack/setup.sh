#!/bin/bash
# Installs what is missing for the demo, the tests and the linters, and says what it installs.
#
#   setup.sh         everything
#   setup.sh demo    only what `make demo` needs
#   setup.sh tools   only the Kubernetes tools; needs neither root nor Debian
#
# Libraries are installed from Debian. Programs that PATH lacks go into .tools/bin: Kubernetes'
# come from conda-forge if micromamba or conda is at hand, or else from the official releases.
#
# Environment: KUBERNETES_RELEASES, HELM_RELEASES and ETCD_RELEASES name mirrors of those releases.
set -euo pipefail
# shellcheck source=hack/lib.sh
source "${BASH_SOURCE[0]%/*}/lib.sh"

kubernetes_version=1.34.3 helm_version=4.2.0
# conda-forge's etcd is older than the official releases that are known to have a SHA256SUMS.
etcd_version=3.5.9 conda_etcd=3.4.16
kubernetes_releases=${KUBERNETES_RELEASES:-https://dl.k8s.io/release}
helm_releases=${HELM_RELEASES:-https://get.helm.sh}
etcd_releases=${ETCD_RELEASES:-https://github.com/etcd-io/etcd/releases/download}

kubernetes_programs=(kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubelet
	kubectl)
# The libraries that the binary links are listed in the Makefile alone.
mapfile -t libraries < <(sed -n '/^LIBRARIES :=/,/[^\]$/p' "$repo/Makefile" | grep -o '[^: ]*-dev')
demo_packages=(gcc libc6-dev make pkg-config protobuf-c-compiler "${libraries[@]}"
	ca-certificates curl jq openssl procps python3 umoci)
node_packages=(containernetworking-plugins iproute2 iptables kmod)
test_packages=(clang clang-format clang-tidy cppcheck flake8 libclang-rt-dev libcmocka-dev mypy
	python3-jsonpatch python3-pytest python3-pytest-timeout python3-yaml
	shellcheck)
# For building and trying what is installed and packaged.
test_packages+=(bash-completion dpkg-dev git man-db zsh)
# For running CLBlast's kernels on the CPU.
test_packages+=(libclblast-dev ocl-icd-opencl-dev pocl-opencl-icd)
# For running the webhook's NEON code on x86.
cross_packages=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user)

tools=$repo/.tools

say() {
	echo "setup: $*"
}

# ---- Debian ----

as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	elif have sudo; then
		sudo "$@"
	else
		die "this needs root, and there is no sudo: $*"
	fi
}

update_package_lists() {
	[ -n "${lists_updated:-}" ] || as_root apt-get update -qq
	lists_updated=1
}

install_packages() {
	local missing
	if ! have dpkg-query; then
		say "this is not Debian; make sure that you have the likes of: $*"
		return
	fi
	mapfile -t missing < <(printf '%s\n' "$@" | grep -vxFf <(
		dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p'))
	[ ${#missing[@]} -gt 0 ] || return 0
	say "installing from Debian: ${missing[*]}"
	update_package_lists
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
		--no-remove "${missing[@]}" >/dev/null
}

# unpack PACKAGE PATH...: takes programs from a Debian package that is better not installed, since
# it would start a service or replace a package that the machine needs.
unpack() {
	local package=$1
	shift
	have apt-get || die "please install ${*##*/}"
	say "unpacking ${*##*/} from Debian's $package into .tools/bin"
	download_package "$package" 2>/dev/null || { update_package_lists && download_package "$package"; }
	dpkg-deb --extract "$work/$package"_*.deb "$work/$package"
	install -D --target-directory="$tools/bin" "${@/#/$work/$package}"
}

download_package() {
	(cd "$work" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$1")
}

unpack_node_programs() {
	have containerd || unpack containerd /usr/bin/{containerd,containerd-shim-runc-v2,ctr}
	if ! have busybox || ldd "$(command -v busybox)" &>/dev/null; then
		unpack busybox-static /bin/busybox
	fi
}

# ---- Kubernetes, Helm and etcd ----

# from_conda PROGRAM
from_conda() {
	local program packages=(kubernetes-{server,node,client}"=$kubernetes_version"
		"kubernetes-helm=$helm_version" "etcd=$conda_etcd")
	say "installing from conda-forge into .tools: ${packages[*]}"
	rm -rf "$tools/conda"
	"$1" create --yes --quiet --prefix "$tools/conda" --override-channels --channel conda-forge \
		"${packages[@]}" >/dev/null
	# Links, so that the environment's other programs stay off PATH.
	mkdir -p "$tools/bin"
	for program in "${kubernetes_programs[@]}" helm etcd; do
		ln -sf "../conda/bin/$program" "$tools/bin/"
	done
}

# download URL DIGESTS_URL: puts the file in $work. The second file holds its SHA-256 alone, or
# lines as sha256sum prints them.
download() {
	local name=${1##*/} published actual
	local curl=(curl --fail --silent --show-error --location --retry 3)
	say "downloading $1"
	published=$("${curl[@]}" "$2" | awk -v name="$name" 'NF == 1 || $2 == name { print $1 }') ||
		die "cannot download $2"
	[ -n "$published" ] || die "$2 has no digest for $name"
	"${curl[@]}" --output "$work/$name" "$1" || die "cannot download $1"
	actual=$(sha256sum "$work/$name" | cut -d ' ' -f 1)
	[ "$actual" = "$published" ] || die "$1 has the SHA-256 $actual, but $2 says $published"
}

from_releases() {
	local platform program url helm etcd
	case $(uname -m) in
	x86_64) platform=linux-amd64 ;;
	aarch64) platform=linux-arm64 ;;
	*) die "no releases are known for $(uname -m); put Kubernetes, helm and etcd on PATH" ;;
	esac
	for program in "${kubernetes_programs[@]}"; do
		url=$kubernetes_releases/v$kubernetes_version/bin/${platform/-//}/$program
		download "$url" "$url.sha256"
	done
	helm=helm-v$helm_version-$platform etcd=etcd-v$etcd_version-$platform
	download "$helm_releases/$helm.tar.gz" "$helm_releases/$helm.tar.gz.sha256sum"
	download "$etcd_releases/v$etcd_version/"{"$etcd.tar.gz",SHA256SUMS}
	tar -xzf "$work/$helm.tar.gz" -C "$work" --strip-components=1 "$platform/helm"
	tar -xzf "$work/$etcd.tar.gz" -C "$work" --strip-components=1 "$etcd/etcd"
	# Nothing is installed until everything has been checked.
	install -D --target-directory="$tools/bin" "${kubernetes_programs[@]/#/$work/}" "$work"/{helm,etcd}
}

# If one is missing then all are installed, so that their versions agree.
install_kubernetes() {
	local program complete=true
	for program in "${kubernetes_programs[@]}" helm etcd; do have "$program" || complete=false; done
	if $complete; then
		return
	elif have micromamba; then
		from_conda micromamba
	elif have conda; then
		from_conda conda
	else
		from_releases
	fi
}

goal=${1:-all}
[[ $# -le 1 && $goal =~ ^(all|demo|tools)$ ]] || die "usage: ${0##*/} [demo|tools]"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ "$goal" != tools ]; then
	packages=("${demo_packages[@]}")
	# Only root can run the one-node cluster. Docker brings a runc of its own.
	if [ "$(id -u)" = 0 ]; then
		packages+=("${node_packages[@]}")
		have runc || packages+=(runc)
	fi
	if [ "$goal" = all ]; then
		packages+=("${test_packages[@]}")
		[ "$(uname -m)" != x86_64 ] || packages+=("${cross_packages[@]}")
	fi
	install_packages "${packages[@]}"
	[ "$(id -u)" != 0 ] || unpack_node_programs
	[ "$goal" != all ] || have promtool || unpack prometheus /usr/bin/promtool
fi
install_kubernetes
