#!/bin/bash
# Prepares one of Debian 12's kernels for the guest of test/driver, and prints its folder.
#
#   kernel.sh SERIES    6.1 or 6.12
#
# Debian builds no FPGA driver, so this builds it from Debian's source of the same kernel,
# unmodified. Nothing is installed, and root is not needed. The folder is kept in .tools, and has:
#
#   vmlinuz, busybox
#   modules/NAME.ko     the driver, and those of Debian's modules that the guest needs
#   modules/NAME.order  the files to load for module NAME, each after those that it depends on
set -euo pipefail
# shellcheck source=hack/lib.sh
source "${BASH_SOURCE[0]%/*}/../lib.sh"

driver_options=(FPGA FPGA_{BRIDGE,REGION,DFL} FPGA_DFL_{PCI,AFU,FME,FME_{MGR,BRIDGE,REGION}})
# Drivers of a card's features that live outside drivers/fpga.
feature_drivers=(drivers/memory/dfl-emif.c drivers/uio/uio_dfl.c)
debian_modules=(virtio_pci virtio_net 9pnet_virtio 9p overlay bridge veth vfio-pci vfio_iommu_type1)

say() {
	echo "kernel: $*" >&2
}

# Lists of our own can be updated without root. Old ones name kernels that the mirror has dropped.
apt() {
	"apt-$1" -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" \
		-o APT::Sandbox::User="$(id -un)" "${@:2}"
}

# dependency PACKAGE PREFIX
dependency() {
	apt cache depends "$1" | grep -om 1 "Depends: $2.*" | cut -d ' ' -f 2
}

download() {
	local headers version
	mkdir -p "$work/lists/partial" "$work/cache" "$work/packages"
	apt get update
	headers=$(dependency "$metapackage" linux-headers-) || die "apt knows no $metapackage"
	version=$(apt cache show --no-all-versions "$headers" | sed -n 's/^Version: //p')
	release=${headers#linux-headers-}
	say "downloading Linux $version from Debian"
	(cd "$work/packages" && apt get download "$headers" "linux-image-$release" \
		"$(dependency "$headers" linux-headers-)" "$(dependency "$headers" linux-kbuild-)" \
		"linux-source-$series=$version" busybox-static)
}

unpack() {
	local package
	for package in "$work"/packages/*.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory "$root"
	done
	tar --extract --use-compress-program='xz --threads=0' --strip-components=1 --directory "$work" \
		--file "$root/usr/src/linux-source-$series.tar.xz" \
		"linux-source-$series/drivers/fpga" "${feature_drivers[@]/#/linux-source-$series/}"
}

build_driver() {
	local headers=$root/usr/src/linux-headers-$release folder=$work/drivers/fpga source
	say "building its FPGA driver"
	sed -i "s,/usr/src,$root/usr/src,g" "$headers/Makefile"
	for source in "${feature_drivers[@]/#/$work/}" "$repo"/hack/vm/*.c; do
		cp "$source" "$folder/"
		echo "obj-m += $(basename "$source" .c).o" >>"$folder/Makefile"
	done
	# shellcheck disable=SC2046 # the options are words
	MAKEFLAGS='' make --silent --jobs="$(nproc)" --directory "$headers" M="$folder" \
		CONFIG_DEBUG_INFO_BTF_MODULES= $(printf 'CONFIG_%s=m ' "${driver_options[@]}") modules >&2
	install -D --target-directory "$root/lib/modules/$release/extra" "$folder"/*.ko
}

collect() {
	local built=("$root/lib/modules/$release"/extra/*.ko) name file
	mkdir -p "$result/modules"
	cp "$root/boot/vmlinuz-$release" "$result/vmlinuz"
	cp "$root/bin/busybox" "$result/"
	depmod --basedir "$root" "$release"
	for name in "${debian_modules[@]}" $(basename --suffix=.ko "${built[@]}"); do
		modprobe --config /dev/null --dirname "$root" --set-version "$release" --show-depends "$name" |
			awk '$1 == "insmod" { print $2 }' | while read -r file; do
			xz --decompress --stdout --force "$file" >"$result/modules/$(basename "$file" .xz)"
			basename "$file" .xz
		done >"$result/modules/$name.order"
	done
	strip --strip-debug "${built[@]/*\//$result/modules/}"
}

series=${1:-}
case $series in
6.1) metapackage=linux-headers-amd64 ;;
6.12) metapackage=linux-headers-6.12-amd64 ;;
*) die "usage: ${0##*/} 6.1|6.12" ;;
esac
# A change to the recipe makes a new folder.
kept=$repo/.tools/vm/linux-$series-$(cat "$0" "$repo"/hack/vm/*.c | sha256sum | cut -c 1-8)

mkdir -p "${kept%/*}"
exec 9>"${kept%/*}/$series.lock"
flock 9
if [ ! -d "$kept" ]; then
	work=$(mktemp -d "$kept.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	root=$work/root result=$work/result
	# The two series disagree on whether /lib is /usr/lib.
	mkdir -p "$root/usr/lib"
	ln -s usr/lib "$root/lib"
	download
	unpack
	build_driver
	collect
	mv "$result" "$kept"
fi
echo "$kept"
