#!/bin/bash
# Writes an OCI archive that holds the binary and what it loads from this machine, and no shell.
# Needs neither root nor a registry. The same inputs give the same bytes.
#
#   image.sh BINARY NAME:TAG ARCHIVE
set -euo pipefail
# shellcheck source=hack/lib.sh
source "${BASH_SOURCE[0]%/*}/lib.sh"

[ $# = 3 ] || die "usage: ${0##*/} BINARY NAME:TAG ARCHIVE"
binary=$1 name=$2 archive=$3
user=65532 epoch=${SOURCE_DATE_EPOCH:-0}
for tool in umoci jq; do have $tool || die "$tool is missing; hack/setup.sh installs it"; done

umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root

# ldd cannot see what is opened at run time: name services, the unwinder and OpenSSL's providers.
loaded_later() {
	local libc
	libc=$(ldd "$binary" | awk '$1 ~ /^libc\.so/ { print $3 }')
	find "${libc%/*}/" -maxdepth 1 \
		-name libnss_files.so.2 -o -name libnss_dns.so.2 -o -name libgcc_s.so.1
	find "$(pkg-config --variable=modulesdir libcrypto)" -name '*.so'
}

add_libraries() {
	local later library
	mapfile -t later < <(loaded_later)
	ldd "$binary" "${later[@]}" >"$work/ldd"
	if grep 'not found' "$work/ldd" >&2; then die "$binary needs libraries that are missing"; fi
	grep -o '/[^ :]*\.so[^ :]*' "$work/ldd" | sort -u >"$work/libraries"
	while read -r library; do
		install -D -m 755 "$library" "$root$library"
	done <"$work/libraries"
}

# Each library's licence, and its version where vulnerability scanners look for it.
add_package_records() {
	local package
	mkdir -p "$root/var/lib/dpkg/status.d"
	cp -L /etc/os-release "$root/etc/"
	# dpkg knows a library under either /lib or /usr/lib.
	sed 's,^/usr,,; s,^,*,' "$work/libraries" | xargs dpkg-query --search |
		grep -v '^diversion' | cut -d ' ' -f 1 | sed 's/:$//' | sort -u >"$work/packages"
	while read -r package; do
		dpkg-query --status "$package" >"$root/var/lib/dpkg/status.d/${package%:*}"
		package=/usr/share/doc/${package%:*}/copyright
		if [ -f "$package" ]; then install -D -m 644 "$package" "$root$package"; fi
	done <"$work/packages"
}

add_configuration() {
	mkdir -p "$root/etc/ssl/certs" "$root/usr/lib/ssl"
	install -d -m 1777 "$root/tmp"
	printf '%s: files\n' passwd group >"$root/etc/nsswitch.conf"
	echo 'hosts: files dns' >>"$root/etc/nsswitch.conf"
	printf '%s:x:%s:%s::/nonexistent:/nonexistent\n' root 0 0 nonroot $user $user >"$root/etc/passwd"
	printf '%s:x:%s:\n' root 0 nonroot $user >"$root/etc/group"
	# Mozilla's roots alone: this machine's own bundle may trust private CAs.
	LC_ALL=C awk 1 /usr/share/ca-certificates/mozilla/*.crt >"$root/etc/ssl/certs/ca-certificates.crt"
	ln -s /etc/ssl/certs/ca-certificates.crt "$root/usr/lib/ssl/cert.pem"
}

pack() {
	tar --create --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$epoch" "$@"
}

write_archive() {
	local layout=$work/layout created
	local image=(--image "$layout:$name")
	created=$(date --utc --date="@$epoch" +%FT%TZ)
	pack --file "$work/layer.tar" --directory "$root" .
	umoci init --layout "$layout"
	umoci new "${image[@]}"
	umoci raw add-layer "${image[@]}" --history.created="$created" "$work/layer.tar"
	# Else glibc lets each of a daemon's 30 to 50 threads hoard up to 236 KB of freed blocks.
	umoci config "${image[@]}" --no-history --created="$created" --config.user=$user:$user \
		--config.entrypoint=/usr/bin/kubefpga --config.env=PATH=/usr/bin \
		--config.env=GLIBC_TUNABLES=glibc.malloc.tcache_max=256 \
		--config.label=org.opencontainers.image.title=kubefpga \
		--config.label="org.opencontainers.image.licenses=$licence"
	umoci gc --layout "$layout"
	# Docker takes the name from this annotation, and podman from the one that umoci wrote.
	jq --compact-output --arg name "$name" \
		'.manifests[0].annotations["io.containerd.image.name"] = $name' \
		"$layout/index.json" >"$work/index.json"
	mv "$work/index.json" "$layout/"
	pack --mode=a+r --file "$archive" --directory "$layout" oci-layout index.json blobs
}

install -D --strip "$binary" "$root/usr/bin/kubefpga"
ln -s kubefpga "$root/usr/bin/fpga_tool"
install -D -m 644 "$licence_text" "$root$licence_text"
add_libraries
add_configuration
if have dpkg-query; then add_package_records; fi
write_archive
echo "$archive: $name, $(du --si --apparent-size "$archive" | cut -f 1)B"
