#!/tools/sh
# shellcheck shell=dash
# In the guest: loads each named module and those that it depends on, unless they are loaded.
set -eu

for name; do
	while read -r file; do
		[ -d "/sys/module/$(echo "${file%.ko}" | tr - _)" ] || insmod "/modules/$file"
	done <"/modules/$name.order"
done
