# shellcheck shell=bash
# Gives the cluster of node.sh a cgroup tree of its own, under cgroup v1 or v2. Source it.

cgroup_version() {
	if [ "$(stat --file-system --format=%T /sys/fs/cgroup)" = cgroup2fs ]; then echo 2; else echo 1; fi
}

# The directory under /sys/fs/cgroup for a controller field of /proc/self/cgroup.
hierarchy() {
	if [ -n "$1" ]; then echo "${1#name=}"; else echo unified; fi
}

# enter_cgroups_v1 NAME: moves this shell into a new child of each group that it is in, so that the
# caller's limits still apply. Prints the groups.
enter_cgroups_v1() {
	local controller parent group lines
	lines=$(</proc/self/cgroup)
	while IFS=: read -r _ controller parent; do
		parent=/sys/fs/cgroup/$(hierarchy "$controller")${parent%/}
		group=$parent/$1
		[ -d "$parent" ] || continue # that hierarchy is not mounted
		mkdir -p "$group"
		echo "$group"
		if [ "$controller" = cpuset ]; then
			cat "$parent/cpuset.cpus" >"$group/cpuset.cpus"
			cat "$parent/cpuset.mems" >"$group/cpuset.mems"
		fi
		echo $$ >"$group/cgroup.procs"
	done <<<"$lines"
}

# As enter_cgroups_v1. The group is a child of the root, since the caller's group holds processes
# and so can give a child no controller.
enter_cgroups_v2() {
	local group=/sys/fs/cgroup/$1 controller
	pass_controllers_down /sys/fs/cgroup
	mkdir -p "$group"
	echo "$group"
	for controller in cpu memory pids; do
		grep -qw $controller "$group/cgroup.controllers" ||
			die "kubelet needs the $controller controller, which cgroup v2 does not offer here"
	done
	echo $$ >"$group/cgroup.procs"
}

# pass_controllers_down GROUP: enables each controller that it can for the group's children.
pass_controllers_down() {
	local controller
	for controller in cpu cpuset io memory pids; do
		echo "+$controller" 2>/dev/null >"$1/cgroup.subtree_control" || true
	done
}

mount_cgroups_v1() {
	local controller path
	mount -t tmpfs tmpfs /sys/fs/cgroup
	while IFS=: read -r _ controller _; do
		path=/sys/fs/cgroup/$(hierarchy "$controller")
		mkdir "$path"
		case $controller in
		'') mount -t cgroup2 cgroup2 "$path" ;;
		name=*) mount -t cgroup -o "none,$controller" cgroup "$path" ;;
		*) mount -t cgroup -o "$controller" cgroup "$path" ;;
		esac
	done </proc/self/cgroup
}

# A group with processes cannot pass controllers to its children, so ours move to a leaf.
mount_cgroups_v2() {
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	mkdir /sys/fs/cgroup/daemons
	echo $$ >/sys/fs/cgroup/daemons/cgroup.procs
	pass_controllers_down /sys/fs/cgroup
}
