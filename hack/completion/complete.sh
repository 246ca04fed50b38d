#!/bin/bash
# Completes a command line of kubefpga, from what its --help says. Kubectl calls this, under the
# name kubectl_complete-fpga, and so do the bash and zsh completions of kubefpga and fpga_tool.
#
# The arguments are the words after the program's name; the last is the one being typed. It prints
# "candidate<TAB>description" lines, and then one of kubectl's directives.

kubefpga=$(dirname "${BASH_SOURCE[0]}")/kubefpga
files=:0 no_files=:4 folders=:16

words=("${@:-}")
typed=${words[-1]}
verb="" operands="" awaited=""
cluster_flags=()
declare -A summaries value_names descriptions long_names

# offer WORD [DESCRIPTION]
offer() {
	[[ $1 != "$typed"* ]] || printf '%s\n' "$1${2:+$'\t'$2}"
}

offer_each() {
	local word
	for word; do offer "$word"; done
}

read_verbs() {
	local line pattern='^  ([a-z_]+( [a-z]+)?) +([A-Z].*)$'
	while IFS= read -r line; do
		[[ ! $line =~ $pattern ]] || summaries[${BASH_REMATCH[1]}]=${BASH_REMATCH[3]}
	done < <("$kubefpga" --help | sed '/^Usage:/,/^$/d')
}

# read_flags VERB
read_flags() {
	local line name flag='^ +((-.), )?(--[^ ]+) ([^ ]*) +(.*)$' usage='\[flags\] (.*)$'
	local -a verb_words
	read -ra verb_words <<<"$1"
	value_names=() descriptions=() long_names=() operands=""
	while IFS= read -r line; do
		if [[ $line =~ $flag ]]; then
			name=${BASH_REMATCH[3]}
			value_names[$name]=${BASH_REMATCH[4]}
			descriptions[$name]=${BASH_REMATCH[5]}
			long_names[${BASH_REMATCH[2]:-$name}]=$name
			long_names[$name]=$name
			long_names[${name#-}]=$name
		elif [[ $line =~ $usage ]]; then
			operands=${BASH_REMATCH[1]}
		fi
	done < <("$kubefpga" "${verb_words[@]}" --help)
}

verb_is_whole() {
	[ -n "$verb" ] && [ -n "${summaries[$verb]}" ]
}

# Reads the finished words: the verb, which cluster is meant, and whether a flag awaits its value.
read_words() {
	local word
	for word in "${words[@]:0:${#words[@]}-1}"; do
		if [ -n "$awaited" ]; then
			note_flag "$awaited" "$word"
			awaited=""
		elif [[ $word == -*=* ]]; then
			note_flag "${long_names[${word%%=*}]}" "${word#*=}"
		elif [[ $word == -* ]]; then
			awaited=${long_names[$word]}
			[ -n "${value_names[${awaited:-none}]}" ] || awaited=""
		elif ! verb_is_whole; then
			verb=${verb:+$verb }$word
			! verb_is_whole || read_flags "$verb"
		fi
	done
}

note_flag() {
	case $1 in
	--namespace | --context | --kubeconfig) cluster_flags+=("$1=${2/#\~/$HOME}") ;;
	esac
}

# offer_objects KIND [PREFIX]
offer_objects() {
	local name
	while read -r name; do
		offer "$2${name#*/}"
	done < <(kubectl get "$1" -o name --request-timeout=5s "${cluster_flags[@]}" 2>/dev/null)
}

offer_verbs() {
	local name rest
	for name in "${!summaries[@]}"; do
		[[ $name == "${verb:+$verb }"* ]] || continue
		rest=${name#"${verb:+$verb }"}
		case $rest in
		*" "*) offer "${rest%% *}" ;;
		*) offer "$rest" "${summaries[$name]}" ;;
		esac
	done | sort -u
}

offer_flags() {
	local name
	for name in "${!descriptions[@]}"; do offer "$name" "${descriptions[$name]}"; done | sort
}

complete_value() {
	local -a choices
	local list='([a-z]+, )*[a-z]+ or [a-z]+' description=${descriptions[$1]}
	case $1:${value_names[$1]} in
	*:FILE | *:XML) directive=$files ;;
	*:DIR) directive=$folders ;;
	--namespace:*) offer_objects namespaces ;;
	--node:*) offer_objects nodes ;;
	--context:*)
		mapfile -t choices < <(kubectl config get-contexts -o name "${cluster_flags[@]}" 2>/dev/null)
		;;
	*:FORMAT | *:MODE | *:LEVEL)
		[[ ! ${description/ (the default)/} =~ $list ]] ||
			IFS=', ' read -ra choices <<<"${BASH_REMATCH[0]/ or / }"
		;;
	esac
	offer_each "${choices[@]}"
}

complete_operand() {
	local -a choices
	case $operands in
	FILE*) directive=$files ;;
	"[DEVICE...]") offer_objects fpgadevices ;;
	*"|"*) IFS='|' read -ra choices <<<"$operands" ;;
	"[KIND/]"*)
		if [[ $typed == ?*/* ]]; then
			offer_objects "${typed%%/*}" "${typed%%/*}/"
		else
			offer_objects pods
		fi
		;;
	esac
	offer_each "${choices[@]}"
}

read_verbs
# kubectl's own flags may stand before the verb, and `devices` has them all.
read_flags devices
read_words

directive=$no_files
if [ -n "$awaited" ]; then
	complete_value "$awaited"
elif [[ $typed == -*=* ]]; then
	name=${long_names[${typed%%=*}]} typed=${typed#*=}
	[ -z "$name" ] || complete_value "$name"
elif [[ $typed == -* ]]; then
	offer_flags
elif ! verb_is_whole; then
	offer_verbs
else
	complete_operand
fi
echo "$directive"
