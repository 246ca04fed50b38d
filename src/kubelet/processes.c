#include <kubefpga/kubelet/processes.h>

#include <kubefpga/base/sysfs.h>
#include <kubefpga/base/text.h>

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>

/* The cgroupfs driver names a pod's group "pod<UID>", and systemd's "<parent>-pod<U_I_D>.slice". */
static char *group_pattern(const char *pod_uid)
{
    char *pattern = xasprintf("*pod%s*", pod_uid);

    for (char *dash = pattern; (dash = strchr(dash, '-'));)
        *dash = '?';
    return pattern;
}

/* cgroup.procs would not do: it leaves out subgroups, and in version 1 other PID namespaces. */
static bool is_populated(const char *group)
{
    int64_t tasks = 0;

    if (sysfs_read_integer(group, "pids.current", &tasks) < 0)
        return sysfs_is_shortage(errno);
    return tasks > 0;
}

/* Pods lie at any depth, by their QoS class and kubelet's cgroupRoot, but never in each other. */
static bool search(const char *group, const char *pattern)
{
    DIR *directory = opendir(group);
    bool found = false;

    if (!directory)
        return sysfs_is_shortage(errno);
    /* cppcheck-suppress readdirCalled ; the stream is this thread's own */
    for (const struct dirent *entry; !found && (entry = readdir(directory));) {
        if (entry->d_type != DT_DIR || entry->d_name[0] == '.')
            continue;

        AUTO_FREE char *child = xasprintf("%s/%s", group, entry->d_name);
        if (fnmatch(pattern, entry->d_name, 0) == 0)
            found = is_populated(child);
        else if (fnmatch("*pod????????[-_]????[-_]*", entry->d_name, 0) != 0)
            found = search(child, pattern);
    }
    closedir(directory);
    return found;
}

bool kubelet_pod_has_processes(const char *cgroup_root, const char *pod_uid)
{
    AUTO_FREE char *pattern = group_pattern(pod_uid);
    AUTO_FREE char *version_1 = xasprintf("%s/pids", cgroup_root);

    return pod_uid[0] &&
           search(sysfs_exists(cgroup_root, "pids") ? version_1 : cgroup_root, pattern);
}
