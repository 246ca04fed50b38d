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

# Helm records its files' times, which are fixed in the tarball.
tar --extract --file="$work/$name.tar.gz" --directory="$work" "$name/charts" "$name/crds"
helm package "$work/$name/charts/kubefpga" --destination="$work" >"$work/log" 2>&1 ||
	die "$(cat "$work/log")"
[ -f "$work/$name.tgz" ] || die "the version in Chart.yaml is not that of $name"

for file in "$name.tar.gz" "$name.tgz"; do
	install -m 644 "$work/$file" "$folder/"
	echo "Wrote $folder/$file"
done
