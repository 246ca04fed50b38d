#!/bin/bash
# Writes the source tarball NAME.tar.gz and the packaged chart into FOLDER. The same sources give
# the same bytes, from a checkout or from the unpacked tarball.
#
#   dist.sh NAME FOLDER
set -euo pipefail
# shellcheck source=hack/lib.sh
source "${BASH_SOURCE[0]%/*}/lib.sh"

[ $# = 2 ] || die "usage: ${0##*/} NAME FOLDER"
have helm || die "helm is needed to package the chart; hack/setup.sh tools installs it"
mkdir -p "$2"
name=$1 folder=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$repo"

list_sources() {
	if in_checkout; then
		git ls-files -z
	else
		find . \( -path ./build -o -path ./.tools -o -name __pycache__ -o -name '.*_cache' \) \
			-prune -o ! -type d -printf '%P\0'
	fi
}

if in_checkout && ! git diff --quiet HEAD; then
	echo "${0##*/}: the tarball has changes that are not committed" >&2
fi

# The S keeps the prefix out of the targets of symbolic links.
list_sources | LC_ALL=C sort -z |
	tar --create --format=ustar --null --files-from=- --hard-dereference --transform="s,^,$name/,S" \
		--mtime="@$(source_date)" --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX |
	gzip -9 --no-name >"$work/$name.tar.gz"

tar --extract --file="$work/$name.tar.gz" --directory="$work" "$name/charts" "$name/crds"
chart=$work/$name/charts/kubefpga
# The checkout's chart runs what `make image` builds, and a package the image of its version.
sed --in-place 's/^  tag: dev$/  tag: ""/' "$chart/values.yaml"
install -m 644 "$licence_text" "$chart/LICENSE"
# Helm records its files' times, which the tarball has fixed for the rest.
touch --reference="$chart/Chart.yaml" "$chart/values.yaml" "$chart/LICENSE"
helm package "$chart" --destination="$work" >"$work/log" 2>&1 ||
	die "$(cat "$work/log")"
[ -f "$work/$name.tgz" ] || die "the version in Chart.yaml is not that of $name"

for file in "$name.tar.gz" "$name.tgz"; do
	install -m 644 "$work/$file" "$folder/"
	echo "Wrote $folder/$file"
done
