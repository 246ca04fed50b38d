/*
 * Holds a real card, although its driver has no exclusive open. A lock on the render node keeps our
 * own loaders apart, a gate keeps newcomers out, and three witnesses say who is there already:
 *
 * - kdsstat has those who hold a compute unit, in any namespace.
 * - debugfs has all who have the node open or mapped, in any namespace, where it is mounted.
 * - /proc has those whom this process can see, as a person on the node sees all.
 */
#include "../gate.h"
#include "xocl.h"

#include <kubefpga/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define CONTEXTS "contexts:"

static int report_use(const struct fpga_port *port, const char *how, struct error *err)
{
    return error_set_code(err, EBUSY, "%s is in use: %s", port->node_path, how);
}

static bool has_contexts(const struct fpga_port *port)
{
    struct attribute statistics;

    sysfs_read_lines(port->sysfs_path, "kdsstat", &statistics);

    const char *contexts = strstr(statistics.text, CONTEXTS);

    return contexts && strtol(contexts + strlen(CONTEXTS), NULL, 10) > 0;
}

/* A line for each, below a heading. */
static size_t count_drm_clients(const char *root, const struct fpga_port *port)
{
    AUTO_FREE char *folder =
        xasprintf("%s/sys/kernel/debug/dri/%s", root, port->name + strlen("renderD"));
    struct attribute clients;
    size_t count = 0;

    sysfs_read_lines(folder, "clients", &clients);
    for (const char *next = clients.text; *next; next++)
        count += *next == '\n';
    return count;
}

/* A container has a node of its own for the device. */
static bool is_same_device(const struct stat *a, const struct stat *b)
{
    if (S_ISCHR(a->st_mode) && S_ISCHR(b->st_mode))
        return a->st_rdev == b->st_rdev;
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* By its name first, since stat() of just any file can hang with its file system. */
static bool leads_to_node(const char *link, const struct fpga_port *port, const struct stat *node)
{
    char target[PATH_MAX] = "";
    struct stat status;

    return readlink(link, target, sizeof target - 1) > 0 &&
           text_equal(basename(target), port->name) && stat(link, &status) == 0 &&
           is_same_device(&status, node);
}

/* Its ID, or 0. */
static long find_other_process(const struct fpga_port *port, int fd)
{
    AUTO_GLOB glob_t links = sysfs_glob("/proc", "[0-9]*/fd/*");
    char self[32] = ""; /* /proc may be of another namespace than getpid() */
    struct stat node;

    if (readlink("/proc/self", self, sizeof self - 1) < 0 || fstat(fd, &node) < 0)
        return 0;
    for (size_t i = 0; i < links.gl_pathc; i++) {
        long process = strtol(links.gl_pathv[i] + strlen("/proc/"), NULL, 10);

        if (process != strtol(self, NULL, 10) && leads_to_node(links.gl_pathv[i], port, &node))
            return process;
    }
    return 0;
}

static int check_alone(const char *root, const struct fpga_hold *hold, struct error *err)
{
    const struct fpga_port *port = &hold->port;

    sysfs_take_shortage();

    long process = find_other_process(port, hold->fds[0]);

    if (process)
        return error_set_code(err, EBUSY, "%s is in use: process %ld has it open", port->node_path,
                              process);
    if (count_drm_clients(root, port) > 1)
        return report_use(port, "another process has it open", err);
    if (has_contexts(port))
        return report_use(port, "another process holds one of its compute units", err);
    errno = sysfs_take_shortage();
    return errno ? error_set_errno(err, "see who has %s open", port->node_path) : 0;
}

int xocl_hold(struct fpga_hold *hold, struct error *err)
{
    const struct fpga_port *port = &hold->port;
    AUTO_FREE char *root = xocl_root_of(port);

    if (!port->name[0])
        return error_set_code(err, ENODEV, "%s", port->reason);
    if (xocl_check_version(root, err) < 0)
        return -1;

    int fd = open(port->node_path, O_RDWR | O_CLOEXEC);

    if (fd < 0 && errno == ENXIO)
        return report_use(port, "the card is being reset", err);
    /* A gate gives EPERM. */
    if (fd < 0 && errno == EPERM)
        return report_use(port, "it is closed for a load, or to this container", err);
    if (fd < 0)
        return driver_explain_open_failure(port->node_path, err);
    hold->fds[hold->fd_count++] = fd;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return report_use(port, "another kubefpga is at work on it", err);
    /* First without the gate, which whoever is using the card could run into. */
    if (check_alone(root, hold, err) < 0)
        return -1;

    /* It takes root and cgroup v2, which a load does not, and it only shuts out a latecomer. */
    int gate = gate_shut(root, fd, &(struct error){ 0 });

    if (gate < 0)
        return 0;
    hold->fds[hold->fd_count++] = gate;
    return check_alone(root, hold, err);
}
