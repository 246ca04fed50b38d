#!/tools/sh
# shellcheck shell=dash
# The first process of the guest of test/driver. It mounts the host's folders that /shares lists,
# and then runs each job that the host names on the second serial port.
set -eu
export PATH=/tools:/usr/bin:/usr/sbin

# runc pivots its root, which the kernel's first file system does not allow.
if [ "${1:-}" != switched ]; then
	mkdir /.root
	mount -t tmpfs -o mode=755 tmpfs /.root
	cp -a /* /.root/
	exec switch_root /.root /init switched
fi

mkdir -p /dev /etc /proc /run /sys /tmp /var/lib /var/log
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
for folder in bin lib lib64 sbin; do ln -s "usr/$folder" "/$folder"; done

load-modules virtio_pci 9pnet_virtio 9p
while read -r tag options folder; do
	mkdir -p "$folder"
	mount -t 9p -o "trans=virtio,msize=512000,$options" "$tag" "$folder"
done </shares

# Job N is the script N.sh. It leaves N.out, N.err and, last, N.status.
run_job() {
	local status=0
	sh "$1.sh" </dev/null >"$1.out" 2>"$1.err" || status=$?
	echo "$status" >"$1.status"
}

# Busybox's read drops a half-read line when a child ends. So this is not the first process, which
# inherits every orphan, and no job is its child.
serve_jobs() {
	stty raw -echo
	echo ready >/dev/ttyS1
	while read -r job; do
		(run_job "$job" &)
	done
}

serve_jobs </dev/ttyS1 &
wait
