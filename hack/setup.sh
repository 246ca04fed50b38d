#!/bin/bash
# Installs what is missing for the demo, the tests and the linters, and says what it installs.
#
#   setup.sh         everything
#   setup.sh demo    only what `make demo` needs
#   setup.sh tools   only Kubernetes, Helm, etcd, oras and cosign; needs neither root nor Debian
#
# Libraries are installed from Debian. Programs that PATH lacks go into .tools/bin: those tools
# come from conda-forge if micromamba or conda is at hand, or else from the official releases.
#
# Environment: KUBERNETES_RELEASES, HELM_RELEASES, ETCD_RELEASES, ORAS_RELEASES and COSIGN_RELEASES
# name mirrors of those releases.
set -euo pipefail
# shellcheck source=hack/lib.sh
source "${BASH_SOURCE[0]%/*}/lib.sh"

kubernetes_version=1.34.3 helm_version=4.2.0
# Debian 12's containerd has no CDI, which mode dra needs. Debian 13's runs on both.
containerd_suite=trixie
# conda-forge's etcd is older than the official releases that are known to have a SHA256SUMS.
etcd_version=3.5.9 conda_etcd=3.4.16
oras_version=1.2.3 cosign_version=3.0.4
kubernetes_releases=${KUBERNETES_RELEASES:-https://dl.k8s.io/release}
helm_releases=${HELM_RELEASES:-https://get.helm.sh}
etcd_releases=${ETCD_RELEASES:-https://github.com/etcd-io/etcd/releases/download}
oras_releases=${ORAS_RELEASES:-https://github.com/oras-project/oras/releases/download}
cosign_releases=${COSIGN_RELEASES:-https://github.com/sigstore/cosign/releases/download}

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
# The reference for what an Alveo's driver is handed.
test_packages+=(libxrt-dev uuid-dev)
# For running the webhook's NEON code on x86.
cross_packages=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user)
# For the guest that runs Linux's FPGA driver. hack/vm/kernel.sh fetches its kernel.
guest_packages=(kmod qemu-system-x86 xz-utils)

tools=$repo/.tools
apt_options=()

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
	# By rename, since a cluster may be running the old ones.
	install -D --target-directory="$tools/new" "${@/#/$work/$package}"
	mkdir -p "$tools/bin"
	mv --force "$tools"/new/* "$tools/bin/"
	rmdir "$tools/new"
}

download_package() {
	(cd "$work" && apt-get download -qq "${apt_options[@]}" -o APT::Sandbox::User="$(id -un)" "$1")
}

containerd_has_cdi() {
	have containerd && [[ $(containerd config default) == *enable_cdi* ]]
}

debian_mirror() {
	# shellcheck disable=SC2016 # apt expands it
	apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}

# Has apt read that suite alone, with lists of its own, so that the machine's stay as they are.
unpack_containerd() {
	local apt_options=(-o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=-
		-o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o Acquire::Languages=none)
	have apt-get || die "please install containerd 1.7 or later"
	[ -n "$(debian_mirror)" ] || update_package_lists
	[ -n "$(debian_mirror)" ] || die "apt has no Debian mirror; please install containerd 1.7 or later"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
		"$(debian_mirror) $containerd_suite main" >"$work/sources.list"
	mkdir -p "$work/lists/partial"
	apt-get update -qq "${apt_options[@]}" -o APT::Sandbox::User="$(id -un)"
	unpack containerd /usr/bin/{containerd,containerd-shim-runc-v2,ctr}
	hash -r
}

unpack_node_programs() {
	containerd_has_cdi || unpack_containerd
	if ! have busybox || ldd "$(command -v busybox)" &>/dev/null; then
		unpack busybox-static /bin/busybox
	fi
}

# ---- Kubernetes, Helm, etcd, oras and cosign ----

have_all() {
	local program
	for program; do have "$program" || return; done
}

# from_conda FOLDER PROGRAMS PACKAGE...: makes an environment in .tools/FOLDER.
from_conda() {
	local folder=$1 programs=$2 program
	shift 2
	say "installing from conda-forge into .tools: $*"
	rm -rf "${tools:?}/$folder"
	"$conda" create --yes --quiet --prefix "$tools/$folder" --override-channels \
		--channel conda-forge "$@" >/dev/null
	# Links, so that the environment's other programs stay off PATH.
	mkdir -p "$tools/bin"
	for program in $programs; do
		ln -sf "../$folder/bin/$program" "$tools/bin/"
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

release_platform() {
	case $(uname -m) in
	x86_64) echo linux-amd64 ;;
	aarch64) echo linux-arm64 ;;
	*) die "no releases are known for $(uname -m); put $1 on PATH" ;;
	esac
}

download_kubernetes() {
	local platform program url helm etcd
	platform=$(release_platform "Kubernetes, helm and etcd")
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
	if have_all "${kubernetes_programs[@]}" helm etcd; then
		return
	elif [ -n "$conda" ]; then
		from_conda conda "${kubernetes_programs[*]} helm etcd" \
			kubernetes-{server,node,client}"=$kubernetes_version" \
			"kubernetes-helm=$helm_version" "etcd=$conda_etcd"
	else
		download_kubernetes
	fi
}

download_registry_clients() {
	local platform oras
	platform=$(release_platform "oras and cosign")
	oras=oras_${oras_version}_${platform/-/_}.tar.gz
	download "$oras_releases/v$oras_version/"{"$oras","oras_${oras_version}_checksums.txt"}
	download "$cosign_releases/v$cosign_version/"{"cosign-$platform",cosign_checksums.txt}
	tar -xzf "$work/$oras" -C "$work" oras
	install -D "$work/oras" "$tools/bin/oras"
	install -D "$work/cosign-$platform" "$tools/bin/cosign"
}

install_registry_clients() {
	if have_all oras cosign; then
		return
	elif [ -n "$conda" ]; then
		from_conda conda-registry "oras cosign" "oras=$oras_version" "cosign=$cosign_version"
	else
		download_registry_clients
	fi
}

goal=${1:-all}
[[ $# -le 1 && $goal =~ ^(all|demo|tools)$ ]] || die "usage: ${0##*/} [demo|tools]"
conda=$(command -v micromamba || command -v conda || true)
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
		[ "$(uname -m)" != x86_64 ] || packages+=("${cross_packages[@]}" "${guest_packages[@]}")
	fi
	install_packages "${packages[@]}"
	[ "$(id -u)" != 0 ] || unpack_node_programs
	[ "$goal" != all ] || have promtool || unpack prometheus /usr/bin/promtool
	[ "$goal" != all ] || have docker-registry || unpack docker-registry /usr/bin/docker-registry
fi
install_kubernetes
[ "$goal" = demo ] || install_registry_clients
