#!/bin/bash
# Writes a Debian package into FOLDER, from what `make install PREFIX=/usr` has put in STAGE.
# It changes STAGE, and needs no root.
#
#   deb.sh STAGE VERSION FOLDER
#
# Environment: DEBFULLNAME and DEBEMAIL name the package's maintainer.
set -euo pipefail
# shellcheck source=hack/lib.sh
source "${BASH_SOURCE[0]%/*}/lib.sh"

[ $# = 3 ] || die "usage: ${0##*/} STAGE VERSION FOLDER"
have dpkg-shlibdeps || die "dpkg-shlibdeps is missing. On Debian, run: apt-get install dpkg-dev"
mkdir -p "$3"
stage=$(realpath "$1") version=$2 folder=$(realpath "$3")
architecture=$(dpkg --print-architecture)
package=$folder/kubefpga_${version}_$architecture.deb
SOURCE_DATE_EPOCH=$(source_date)
export SOURCE_DATE_EPOCH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022

compress_man_pages() {
	local page
	for page in "$stage"/usr/share/man/man1/*.1; do
		if [ -L "$page" ]; then
			ln -s "$(readlink "$page").gz" "$page.gz"
			rm "$page"
		else
			gzip -9 --no-name "$page"
		fi
	done
}

add_licence() {
	install -D -m 644 /dev/stdin "$stage/usr/share/doc/kubefpga/copyright" <<-END
		Format: https://www.debian.org/doc/packaging-manuals/copyright-format/1.0/
		Upstream-Name: kubefpga

		Files: *
		Copyright: the authors of kubefpga
		License: $licence
		 Its text is in $licence_text.
	END
}

# dpkg-shlibdeps insists on a debian/control, though it needs nothing from it.
needed_packages() (
	cd "$work"
	mkdir debian
	touch debian/control
	dpkg-shlibdeps -O "$stage/usr/bin/kubefpga" | sed 's/^shlibs:Depends=//'
)

strip --remove-section=.comment "$stage/usr/bin/kubefpga"
compress_man_pages
add_licence
size_kib=$(find "$stage" -printf '%y %s\n' |
	awk '{ kib += $1 == "f" ? int(($2 + 1023) / 1024) : 1 } END { print kib }')

mkdir "$stage/DEBIAN"
depends=$(needed_packages)
(cd "$stage" && find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum >DEBIAN/md5sums)
cat >"$stage/DEBIAN/control" <<END
Package: kubefpga
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-kubefpga}${DEBEMAIL:+ <$DEBEMAIL>}
Installed-Size: $size_kib
Depends: $depends
Recommends: ca-certificates
Suggests: bash-completion
Section: admin
Priority: optional
Description: FPGAs for Kubernetes
 The kubefpga command, which is also the kubectl plugin "kubectl fpga" and a
 replacement for Intel's fpga_tool. It inspects a cluster's FPGAs, explains why
 a pod has none, and reads bitstreams and programs cards. It starts no service:
 the daemons run in the cluster, from the Helm chart.
END
chmod -R u=rwX,go=rX,a-s "$stage"
dpkg-deb --root-owner-group --build "$stage" "$package" >/dev/null
echo "Wrote $package"
