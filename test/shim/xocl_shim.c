/*
 * Stands in for the driver xocl, through LD_PRELOAD, under both kubefpga and libxrt. The card is a
 * tree of plain files, whose module version says what each ioctl's number means.
 *
 *     SHIM_ROOT          the tree; calls are logged to `calls` there, and a load leaves the files
 *                        `xclbin` and `kernels`
 *     SHIM_FUNCTION      the user function's folder
 *     SHIM_OPEN_ERRNO    how opening the render node fails
 *     SHIM_LOAD_ERRNO, SHIM_WRITE_ERRNO, SHIM_RESET_ERRNO
 *                        how each ioctl fails
 *     SHIM_UUID          what a load leaves in xclbinuuid, in place of the file's own
 */
#include "open.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))
#define BUFFER_INFO 0xc0186444
#define RUN_COMMAND 0xc028644d

enum {
    LENGTH_AT = 304,
    UUID_AT = 416,
    FORCE = 1,
    BUFFER_SIZE = 4096,
    MAX_FDS = 1024,
};

struct numbers {
    unsigned long load, write, reset;
};

static const struct numbers until_2_14 = { 0xc028644f, 0xc020644b, 0x6450 };
static const struct numbers from_2_15 = { 0xc0286454, 0xc020644f, 0x6455 };

struct load {
    const uint8_t *file;
    int32_t kernels_size;
    const uint8_t *kernels;
    uint32_t slot_size, bits, flags;
};

struct write {
    uint32_t address_space, padding;
    uint64_t address, size;
    const uint8_t *bytes;
};

static bool is_render_node[MAX_FDS];

static FILE *open_in(const char *variable, const char *name, const char *mode)
{
    char path[4096];

    snprintf(path, sizeof path, "%s/%s", getenv(variable), name);

    FILE *file = fopen(path, mode);

    if (!file)
        abort();
    return file;
}

static void put(const char *variable, const char *name, const void *bytes, size_t size)
{
    FILE *file = open_in(variable, name, "w");

    fwrite(bytes, 1, size, file);
    fclose(file);
}

static void get(const char *variable, const char *name, char line[64])
{
    FILE *file = open_in(variable, name, "r");

    if (!fgets(line, 64, file))
        line[0] = '\0';
    fclose(file);
}

__attribute__((format(printf, 1, 2))) static void log_call(const char *format, ...)
{
    FILE *file = open_in("SHIM_ROOT", "calls", "a");
    va_list arguments;

    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fclose(file);
}

static bool fails(const char *variable)
{
    const char *order = getenv(variable);

    if (order)
        errno = (int)strtol(order, NULL, 10);
    return order != NULL;
}

static int open_any(const char *path, int flags, mode_t mode)
{
    const char *node = strstr(path, "/dev/");
    bool is_render = node && strstr(node, "/dri/renderD");

    if (is_render || (node && strstr(node, "/xclmgmt")))
        log_call("open %s %s\n", basename(path), (flags & O_ACCMODE) == O_RDWR ? "rw" : "other");
    if (is_render && fails("SHIM_OPEN_ERRNO"))
        return -1;

    int fd = NEXT(open)(path, flags, mode);

    if (fd >= 0 && fd < MAX_FDS)
        is_render_node[fd] = is_render;
    return fd;
}

int close(int fd)
{
    if (fd >= 0 && fd < MAX_FDS && is_render_node[fd]) {
        is_render_node[fd] = false;
        log_call("close\n");
    }
    return NEXT(close)(fd);
}

/* Like the driver, it does nothing for the UUID that the card has, unless it is forced. */
static int load(const struct load *request)
{
    const char *ordered = getenv("SHIM_UUID");
    char held[64];
    char uuid[64];
    char *end = uuid;
    uint64_t length;

    for (int i = 0; i < 16; i++)
        end += sprintf(end, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "",
                       request->file[UUID_AT + i]);
    get("SHIM_FUNCTION", "xclbinuuid", held);
    if (strncmp(held, uuid, strlen(uuid)) == 0 && !(request->flags & FORCE)) {
        log_call("skip %s\n", uuid);
        return 0;
    }
    log_call("load %s %u %u %u\n", uuid, request->slot_size, request->bits, request->flags);
    if (fails("SHIM_LOAD_ERRNO"))
        return -1;
    memcpy(&length, request->file + LENGTH_AT, sizeof length);
    put("SHIM_ROOT", "xclbin", request->file, length);
    put("SHIM_ROOT", "kernels", request->kernels, (size_t)request->kernels_size);
    put("SHIM_FUNCTION", "xclbinuuid", ordered ?: uuid, strlen(ordered ?: uuid));
    return 0;
}

static int write_memory(const struct write *request)
{
    bool is_zero =
        !request->bytes[0] && !memcmp(request->bytes, request->bytes + 1, request->size - 1);

    log_call("write %u %llu %llu %s\n", request->address_space,
             (unsigned long long)request->address, (unsigned long long)request->size,
             is_zero ? "zeros" : "data");
    return fails("SHIM_WRITE_ERRNO") ? -1 : 0;
}

/* The test brings the card back. */
static int reset(void)
{
    log_call("reset\n");
    if (fails("SHIM_RESET_ERRNO"))
        return -1;
    put("SHIM_FUNCTION", "dev_offline", "1\n", 2);
    return 0;
}

/* After a load libxrt 2.13 runs one command, from a buffer that it maps from the node's start. */
static int serve_libxrt(int fd, unsigned long request, void *argument)
{
    const uint8_t completed = 4;

    log_call("other %#lx\n", request);
    if (request == BUFFER_INFO) {
        ((uint64_t *)argument)[1] = BUFFER_SIZE;
        return ftruncate(fd, BUFFER_SIZE);
    }
    return request == RUN_COMMAND && pwrite(fd, &completed, 1, 0) != 1 ? -1 : 0;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    char version[64];

    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);

    if (fd < 0 || fd >= MAX_FDS || !is_render_node[fd])
        return NEXT(ioctl)(fd, request, argument);
    get("SHIM_ROOT", "sys/module/xocl/version", version);

    const struct numbers *numbers =
        strtol(version + strlen("2."), NULL, 10) < 15 ? &until_2_14 : &from_2_15;

    if (request == numbers->load)
        return load(argument);
    if (request == numbers->write)
        return write_memory(argument);
    if (request == numbers->reset)
        return reset();
    return serve_libxrt(fd, request, argument);
}
