#include <kubefpga/kubelet/rivals.h>

#include "grpc.h"

#include <kubefpga/base/sysfs.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <fcntl.h>

char *kubelet_rival_pattern(const char *resource_prefix)
{
    char *pattern = xasprintf("%s*.sock", resource_prefix);

    for (char *slash = pattern; (slash = strchr(slash, '/'));)
        *slash = '-';
    return pattern;
}

/* A plugin that ends leaves its socket behind. The path may be too long for an address. */
static bool is_listening(const char *path)
{
    AUTO_CLOSE int file = open(path, O_PATH | O_CLOEXEC);
    AUTO_FREE char *short_path = xasprintf("/proc/self/fd/%d", file);
    struct error err = { 0 };
    AUTO_CLOSE int connection = grpc_connect(short_path, &err);

    return connection >= 0 || err.code == EAGAIN || sysfs_is_shortage(err.code);
}

char *kubelet_find_rival(const char *directory, const char *resource_prefix)
{
    AUTO_FREE char *pattern = kubelet_rival_pattern(resource_prefix);

    return kubelet_find_listener(directory, pattern);
}

char *kubelet_find_listener(const char *directory, const char *pattern)
{
    AUTO_GLOB glob_t sockets = sysfs_glob(directory, pattern);

    for (size_t i = 0; i < sockets.gl_pathc; i++) {
        if (is_listening(sockets.gl_pathv[i]))
            return xstrdup(basename(sockets.gl_pathv[i]));
    }
    return NULL;
}
