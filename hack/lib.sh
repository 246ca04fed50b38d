# shellcheck shell=bash
# What the scripts in hack/ share. Source it.

repo=$(realpath "${BASH_SOURCE[0]%/*}/..")
export PATH=${K8S_BIN:+$K8S_BIN:}$repo/.tools/bin:$PATH:/usr/sbin:/sbin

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
