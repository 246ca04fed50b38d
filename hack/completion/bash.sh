# shellcheck shell=bash
# Completion of kubefpga and fpga_tool, for the bash-completion package.

_kubefpga() {
	# shellcheck disable=SC2034 # _init_completion sets all four.
	local cur prev words cword
	local -a before answer
	_init_completion -n =: || return

	before=("${words[@]:1:cword-1}")
	[[ ${words[0]} != *fpga_tool ]] || before=(fpga_tool "${before[@]}")
	mapfile -t answer < <(kubectl_complete-fpga "${before[@]}" "$cur")
	[ ${#answer[@]} -gt 0 ] || return

	[[ $cur != -*=* ]] || cur=${cur#*=}
	case ${answer[-1]} in
	:0) _filedir ;;
	:16) _filedir -d ;;
	*)
		unset 'answer[-1]'
		COMPREPLY=("${answer[@]%%$'\t'*}")
		__ltrim_colon_completions "$cur"
		;;
	esac
}

complete -F _kubefpga kubefpga fpga_tool
