#!/bin/bash
# Prints the man page, made from the binary's --help.
#
#   man.sh BINARY
set -euo pipefail
# shellcheck source=hack/lib.sh
source "${BASH_SOURCE[0]%/*}/lib.sh"

[ $# = 1 ] || die "usage: ${0##*/} BINARY"
binary=$1

# With no environment, since some flags take their defaults from it.
help() {
	env -i "$binary" "$@" --help
}

# Turns one verb's help into a subsection's text.
to_roff() {
	sed -E -e 's/\\/\\e/g; s/-/\\-/g; s/~/\\(ti/g' -e "s/'/\\\\(aq/g" -e '
		/^$/d
		/^Flags:$/d
		/^Usage:$/ { s/.*/.PP/; b; }
		/^Example:$/ { s/.*/.PP\nExample:/; b; }
		/^ +\\-/ {
			s/^ +((\\-., )?\\-\\-[^ ]+) ([^ ]*) +/.TP\n\\fB\1\\fR \\fI\3\\fR\n\\\&/
			s/ \\fI\\fR//
			b
		}
		/ \[flags\]/ { s/\|/|\\:/g; s/^  (.*) \[flags\]/\\fB\1\\fR [flags]/; b; }
		s/^  /.br\n/
		t
		s/^/\\\&/'
}

print_verbs() {
	local line verb pattern='^  ([a-z_]+( [a-z]+)?) +[A-Z]'
	help | sed '1,/^  .* VERB /d' | while IFS= read -r line; do
		if [[ $line == *: ]]; then
			line=${line%:}
			echo ".SH \"${line^^}\""
		elif [[ $line =~ $pattern ]]; then
			read -ra verb <<<"${BASH_REMATCH[1]}"
			echo ".SS \"${verb[*]}\""
			help "${verb[@]}" | to_roff
		fi
	done
}

version=$("$binary" version)
cat <<END
.TH KUBEFPGA 1 $(date -u -d "@$(source_date)" +%F) "$version" "User Commands"
END
cat <<'END'
.nh
.ad l
.SH NAME
kubefpga, kubectl\-fpga, fpga_tool \- FPGAs for Kubernetes
.SH SYNOPSIS
\fBkubefpga\fR \fIVERB\fR [flags]
.br
\fBkubectl fpga\fR \fIVERB\fR [flags]
.br
\fBfpga_tool\fR [flags] \fICOMMAND\fR
.SH DESCRIPTION
A pod asks for an FPGA function by name, and starts on a card that holds it.
This one program is the daemons that see to that, and the tools for a cluster and for its cards.
.PP
Results go to standard output, and messages to standard error.
Long flags also work with one dash.
END
print_verbs
cat <<'END'
.SH EXIT STATUS
0 for success, 1 for a failure or a denial, and 2 for wrong usage.
.SH SEE ALSO
.BR kubectl (1)
END
