/* The files in which an emulated card keeps its state, and by which it is steered. */
#include "controls.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_ERRNO = 256
};

int emulated_write(const char *directory, const char *name, const char *value)
{
    AUTO_FREE char *path = xasprintf("%s/%s", directory, name);
    AUTO_FREE char *line = xasprintf("%s%s", value, value[0] ? "\n" : "");
    struct error err = { 0 };

    if (file_replace(path, line, strlen(line), 0644, &err) == 0)
        return 0;
    errno = err.code;
    return -1;
}

int emulated_write_manager(const char *fme_path, const char *name, const char *value)
{
    AUTO_GLOB glob_t managers = sysfs_glob(fme_path, dfl_layout.manager_pattern);

    return managers.gl_pathc > 0 ? emulated_write(managers.gl_pathv[0], name, value) : 0;
}

bool emulated_is_set(const char *controls, const char *name)
{
    struct attribute value;

    return sysfs_read(controls, name, &value) == 0 && value.text[0] && !text_equal(value.text, "0");
}

int emulated_log(const char *controls, const char *name, const char *fields)
{
    AUTO_FREE char *path = xasprintf("%s/%s", controls, name);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    AUTO_FREE char *line = xasprintf("%s%s%s\n", clock_format_micros(clock_wall_us()).text,
                                     fields[0] ? " " : "", fields);

    return fd < 0 ? -1 : file_write_all(fd, line, strlen(line));
}

void emulated_take_time(const char *controls, const char *name)
{
    int64_t ms = 0;

    if (sysfs_read_integer(controls, name, &ms) < 0)
        return;

    struct timespec left = { .tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000 };

    TEMP_FAILURE_RETRY(nanosleep(&left, &left));
}

static int errno_named(const char *name)
{
    for (int number = 1; number < MAX_ERRNO; number++) {
        if (text_equal(strerrorname_np(number), name))
            return number;
    }
    return EINVAL;
}

/* An order is an errno's name and perhaps status bits, as in "EIO 0x2". */
void emulated_take_failure(const char *controls, int *error_number, uint64_t *status)
{
    struct attribute order;

    if (sysfs_read(controls, EMULATED_FAIL_NEXT, &order) == 0 && order.text[0])
        emulated_write(controls, EMULATED_FAIL_NEXT, "");
    else if (sysfs_read(controls, EMULATED_FAIL_ALWAYS, &order) < 0 || !order.text[0])
        return;

    char *bits = strchrnul(order.text, ' ');

    *status = strtoull(bits, NULL, 0);
    *bits = '\0';
    *error_number = errno_named(order.text);
}

/* No kernel has these nodes. The port's folder is mounted instead, where afu_id follows loads. */
struct fpga_access emulated_access(struct fpga_access access, const char *folder, const char *name)
{
    struct fpga_binding *mount = &access.read_only_mount;

    for (size_t i = 0; i < access.node_count; i++)
        TEXT_COPY(access.nodes[i].host_path, "/dev/null");
    TEXT_COPY(mount->host_path, folder);
    snprintf(mount->container_path, sizeof mount->container_path, "/run/kubefpga/ports/%s", name);
    return access;
}

int emulated_open_exclusively(const char *path, int flags)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | flags, 0644);

    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        return STEAL_FD(fd);
    if (errno == EWOULDBLOCK)
        errno = EBUSY;
    return -1;
}

/* A card that an earlier version made has no such file for its FME. */
int emulated_lock(const char *device_path)
{
    AUTO_FREE char *path = xasprintf("%s/" EMULATED_LOCK, device_path);

    return emulated_open_exclusively(path, O_CREAT);
}
