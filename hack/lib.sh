# shellcheck shell=bash
# What the scripts in hack/ share. Source it.

repo=$(realpath "${BASH_SOURCE[0]%/*}/..")
export PATH=${K8S_BIN:+$K8S_BIN:}$repo/.tools/bin:$PATH:/usr/sbin:/sbin

# The project's licence by its SPDX name. Packages take the text from the system.
licence=Apache-2.0
# shellcheck disable=SC2034
licence_text=/usr/share/common-licenses/$licence

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

have() {
	command -v "$1" >/dev/null
}

# await SECONDS CMD...: polls until CMD succeeds, or dies with its last words.
await() {
	local deadline=$((SECONDS + $1)) output
	shift
	until output=$("$@" 2>&1); do
		((SECONDS < deadline)) || die "timed out waiting for: $*${output:+: $output}"
		sleep 0.3
	done
}

# True in a git checkout of this project, as opposed to an unpacked tarball, wherever that is.
in_checkout() {
	[ -e "$repo/.git" ] && have git
}

# The time that generated files carry, in seconds, so that making them again gives the same bytes.
source_date() {
	if [ -n "${SOURCE_DATE_EPOCH:-}" ]; then
		echo "$SOURCE_DATE_EPOCH"
	elif ! in_checkout || ! git -C "$repo" log -1 --format=%ct 2>/dev/null; then
		stat --format=%Y "$repo/Makefile"
	fi
}
