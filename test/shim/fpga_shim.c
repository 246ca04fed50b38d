/*
 * Stands in for the kernel's FPGA drivers, through LD_PRELOAD, so that the code that opens and
 * loads real cards can run on a tree of plain files. It takes its orders from the environment:
 *
 *     SHIM_ROOT          the tree; calls are logged to `calls` there, and a payload to `payload`
 *     SHIM_PORT_ERRNO    how opening a port fails
 *     SHIM_FME_ERRNO     how opening an FME fails
 *     SHIM_VFIO_ERRNO    how opening a VFIO group fails
 *     SHIM_IOCTL_ERRNO   how an ioctl fails
 *     SHIM_STATUS_BITS   the status bits that intel-fpga returns
 *     SHIM_AFU_FILE      the afu_id that a load writes SHIM_AFU_ID to
 *     SHIM_KERNEL        a program that gets each write to the tree's sysfs in place of the file,
 *                        as a path and a text, and exits with the errno
 *
 * Reading a file that says "errno:16" fails with that errno, as an attribute can. After a write to
 * a driver's `unbind` no FME opens, until one to `bind`.
 */
#include "open.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fpga-dfl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))
#define ERRNO_PREFIX "errno:"

enum {
    INTEL_FPGA_PR = 0xB580,
    INTEL_FPGA_RELEASE = 0xB581,
    INTEL_FPGA_ASSIGN = 0xB582,
    INTEL_FPGA_PR_SIZE = 32,
    INTEL_FPGA_PORT_SIZE = 12,
    INTEL_FPGA_STATUS_OFFSET = 24,
    MAX_FDS = 1024,
};

static char *node_names[MAX_FDS];
static bool is_unbound;

/* The attribute that was last opened for writing, while that is for SHIM_KERNEL. */
static int attribute_fd = -1;
static char attribute_path[4096];

static const char *order(const char *name)
{
    const char *value = getenv(name);

    return value ? value : "";
}

static int ordered_number(const char *name)
{
    return (int)strtol(order(name), NULL, 0);
}

static int fail_with(int error_number)
{
    errno = error_number;
    return -1;
}

static FILE *open_record(const char *name, const char *mode)
{
    char path[4096];

    snprintf(path, sizeof path, "%s/%s", order("SHIM_ROOT"), name);

    FILE *file = fopen(path, mode);

    if (!file)
        abort();
    return file;
}

__attribute__((format(printf, 1, 2))) static void log_call(const char *format, ...)
{
    FILE *log = open_record("calls", "a");
    va_list arguments;

    va_start(arguments, format);
    vfprintf(log, format, arguments);
    va_end(arguments);
    fclose(log);
}

static const char *node_name(int fd)
{
    return fd >= 0 && fd < MAX_FDS ? node_names[fd] : NULL;
}

static int refusal_to_open(const char *name)
{
    if (strstr(name, "-port."))
        return ordered_number("SHIM_PORT_ERRNO");
    if (strstr(name, "-fme."))
        return is_unbound ? ENXIO : ordered_number("SHIM_FME_ERRNO");
    return ordered_number("SHIM_VFIO_ERRNO");
}

static int open_node(const char *path, int flags)
{
    const char *name = basename(path);
    int refusal = refusal_to_open(name);

    log_call("open %s %d\n", name, flags);
    if (refusal)
        return fail_with(refusal);

    int fd = NEXT(open)(path, flags & ~O_EXCL);

    if (fd >= 0 && fd < MAX_FDS)
        node_names[fd] = strdup(name);
    return fd;
}

static int tell_kernel(const void *bytes, size_t size)
{
    char *text = strndup(bytes, size);
    char *const words[] = { (char *)order("SHIM_KERNEL"), attribute_path, text, NULL };
    char *const no_variables[] = { NULL };
    pid_t child;
    int status;

    if (posix_spawn(&child, words[0], NULL, NULL, words, no_variables) != 0 ||
        waitpid(child, &status, 0) < 0 || !WIFEXITED(status))
        abort();
    free(text);
    return WEXITSTATUS(status);
}

static int open_any(const char *path, int flags, mode_t mode)
{
    const char *root = order("SHIM_ROOT");
    const char *below = strncmp(path, root, strlen(root)) == 0 ? path + strlen(root) : "";

    if (strstr(below, "/dev/") == below)
        return open_node(path, flags);
    if (strstr(below, "/sys/") == below && (flags & O_ACCMODE) != O_RDONLY) {
        log_call("write %s\n", basename(path));
        is_unbound = strcmp(basename(path), "unbind") == 0;
        if (order("SHIM_KERNEL")[0]) {
            snprintf(attribute_path, sizeof attribute_path, "%s", path);
            attribute_fd = NEXT(open)(path, flags & ~O_TRUNC);
            return attribute_fd;
        }
    }
    return NEXT(open)(path, flags, mode);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
int close(int fd)
{
    if (node_name(fd)) {
        log_call("close %s\n", node_names[fd]);
        free(node_names[fd]);
        node_names[fd] = NULL;
    }
    return NEXT(close)(fd);
}

ssize_t read(int fd, void *bytes, size_t size)
{
    ssize_t length = NEXT(read)(fd, bytes, size);
    size_t prefix = strlen(ERRNO_PREFIX);

    if (length > (ssize_t)prefix && memcmp(bytes, ERRNO_PREFIX, prefix) == 0)
        return fail_with((int)strtol((const char *)bytes + prefix, NULL, 10));
    return length;
}

ssize_t write(int fd, const void *bytes, size_t size)
{
    if (fd != attribute_fd)
        return NEXT(write)(fd, bytes, size);

    int failure = tell_kernel(bytes, size);

    attribute_fd = -1;
    return failure ? fail_with(failure) : (ssize_t)size;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* 0 for a request that the node's driver does not know. */
static size_t argument_size(const char *node, unsigned long request)
{
    if (strstr(node, "dfl-fme.") && request == DFL_FPGA_FME_PORT_PR)
        return sizeof(struct dfl_fpga_fme_port_pr);
    if (strstr(node, "dfl-fme.") &&
        (request == DFL_FPGA_FME_PORT_RELEASE || request == DFL_FPGA_FME_PORT_ASSIGN))
        return sizeof(int);
    if (strstr(node, "intel-fpga-fme.") && request == INTEL_FPGA_PR)
        return INTEL_FPGA_PR_SIZE;
    if (strstr(node, "intel-fpga-fme.") &&
        (request == INTEL_FPGA_RELEASE || request == INTEL_FPGA_ASSIGN))
        return INTEL_FPGA_PORT_SIZE;
    return 0;
}

/* intel-fpga's argument begins as DFL's does. */
static void take_load(unsigned long request, void *argument)
{
    const struct dfl_fpga_fme_port_pr *load = argument;
    uint64_t status = (uint64_t)ordered_number("SHIM_STATUS_BITS");
    FILE *payload = open_record("payload", "w");

    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel's interface has it so. */
    fwrite((const void *)(uintptr_t)load->buffer_address, 1, load->buffer_size, payload);
    fclose(payload);
    if (request == INTEL_FPGA_PR)
        memcpy((char *)argument + INTEL_FPGA_STATUS_OFFSET, &status, sizeof status);

    FILE *afu_id = fopen(order("SHIM_AFU_FILE"), "w");

    if (afu_id) {
        fprintf(afu_id, "%s\n", order("SHIM_AFU_ID"));
        fclose(afu_id);
    }
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;

    va_start(arguments, request);
    unsigned char *argument = va_arg(arguments, void *);
    va_end(arguments);

    const char *node = node_name(fd);

    if (!node)
        return NEXT(ioctl)(fd, request, argument);

    size_t size = argument_size(node, request);
    int failure = size > 0 ? ordered_number("SHIM_IOCTL_ERRNO") : ENOTTY;

    log_call("ioctl %s %lu ", node, request);
    for (size_t i = 0; i < size; i++)
        log_call("%02x", argument[i]);
    log_call("\n");
    if (size >= sizeof(struct dfl_fpga_fme_port_pr))
        take_load(request, argument);
    return failure ? fail_with(failure) : 0;
}
