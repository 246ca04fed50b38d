/*
 * The driver of emulated cards. All of its state is in files, so that processes share it:
 *
 * - An empty afu_id is a disabled port, and reads as EBUSY.
 * - A lock on the FME's folder is the kernel's lock for the time of a load.
 * - afu_id.next is what a load in progress will leave. A real load runs to its end even if its
 *   process is killed, so whoever finds that file with the FME unlocked completes the load.
 */
#include "controls.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#define NEXT_AFU_ID "afu_id.next"

enum {
    MAX_ERRNO = 256,
};

struct outcome {
    int error_number;
    uint64_t status;
    struct emulated_image image;
};

static int replace_attribute(const char *directory, const char *name, const char *value)
{
    AUTO_FREE char *path = xasprintf("%s/%s", directory, name);
    AUTO_FREE char *line = xasprintf("%s%s", value, value[0] ? "\n" : "");
    struct error err = { 0 };

    if (file_replace(path, line, strlen(line), 0644, &err) == 0)
        return 0;
    errno = err.code;
    return -1;
}

/* The caller has locked the FME. */
static int complete_load(const struct fpga_port *port)
{
    AUTO_FREE char *next = xasprintf("%s/" NEXT_AFU_ID, port->sysfs_path);
    AUTO_FREE char *current = xasprintf("%s/afu_id", port->sysfs_path);
    struct attribute value;

    /* What was written to afu_id meanwhile stays, so that a port can die during a load. */
    bool overtaken = intel_read_afu_id_file(port, &value) == 0 && value.text[0] != '\0';
    int result = overtaken ? unlink(next) : rename(next, current);

    return result < 0 && errno != ENOENT ? -1 : 0;
}

static int open_fme(const struct fpga_card *fme)
{
    return open(fme->sysfs_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int read_afu_id(const struct fpga_port *port, struct attribute *value)
{
    if (sysfs_exists(port->sysfs_path, NEXT_AFU_ID)) {
        AUTO_CLOSE int fme_fd = open_fme(&port->card);

        if (fme_fd >= 0 && flock(fme_fd, LOCK_SH | LOCK_NB) == 0)
            complete_load(port);
    }
    if (intel_read_afu_id_file(port, value) < 0)
        return -1;
    if (value->text[0] == '\0') {
        errno = EBUSY;
        return -1;
    }
    return 0;
}

static int open_port(const struct fpga_port *port)
{
    AUTO_FREE char *path = xasprintf("%s/" EMULATED_PORT_LOCK, port->sysfs_path);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        return STEAL_FD(fd);
    if (errno == EWOULDBLOCK)
        errno = EBUSY;
    return -1;
}

static int clear_port_errors(const struct fpga_port *port, const char *bits)
{
    (void)bits;
    return replace_attribute(port->sysfs_path, "errors/errors", "0x0");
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
static bool read_failure_order(const char *controls, const char *name, struct outcome *outcome)
{
    struct attribute order;

    if (sysfs_read(controls, name, &order) < 0 || order.text[0] == '\0')
        return false;

    char *bits = strchrnul(order.text, ' ');

    outcome->status = strtoull(bits, NULL, 0);
    *bits = '\0';
    outcome->error_number = errno_named(order.text);
    return true;
}

static struct outcome decide_outcome(const struct load_request *request, const char *controls)
{
    struct outcome outcome = { 0 };

    outcome.status = emulated_image_parse(request->payload, request->payload_size, &outcome.image);
    if (!outcome.status && !text_equal(outcome.image.interface_id, request->port->interface_id))
        outcome.status = LOAD_STATUS_INCOMPATIBLE;
    if (outcome.status)
        outcome.error_number = EIO;

    if (read_failure_order(controls, EMULATED_FAIL_NEXT, &outcome))
        replace_attribute(controls, EMULATED_FAIL_NEXT, "");
    else
        read_failure_order(controls, EMULATED_FAIL_ALWAYS, &outcome);
    return outcome;
}

static int log_load(const char *controls, int port_number, const struct outcome *outcome)
{
    AUTO_FREE char *path = xasprintf("%s/" EMULATED_LOG, controls);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    AUTO_FREE char *line = xasprintf(
        "%s port=%d afu=%s build=%s result=%s\n", clock_format_micros(clock_wall_us()).text,
        port_number, outcome->image.afu_id, outcome->image.build,
        outcome->error_number ? strerrorname_np(outcome->error_number) : "ok");

    return fd < 0 ? -1 : file_write_all(fd, line, strlen(line));
}

static int set_manager_state(const struct fpga_card *fme, const char *state)
{
    AUTO_GLOB glob_t managers = sysfs_glob(fme->sysfs_path, dfl_layout.manager_pattern);

    return managers.gl_pathc > 0 ? replace_attribute(managers.gl_pathv[0], "state", state) : 0;
}

static void take_load_time(const char *controls)
{
    int64_t ms = 0;

    if (sysfs_read_integer(controls, EMULATED_LOAD_TIME, &ms) < 0)
        return;

    struct timespec left = { .tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000 };

    TEMP_FAILURE_RETRY(nanosleep(&left, &left));
}

/* The kernel finds every other fault before it disables the port. */
static bool reaches_hardware(const struct outcome *outcome)
{
    return outcome->error_number == 0 || outcome->error_number == EIO ||
           outcome->error_number == ETIMEDOUT;
}

static int reconfigure(const struct fpga_port *port, const char *controls,
                       const struct outcome *outcome)
{
    bool succeeds = outcome->error_number == 0;

    if (set_manager_state(&port->card, "write") < 0 ||
        (succeeds && replace_attribute(port->sysfs_path, NEXT_AFU_ID, outcome->image.afu_id) < 0) ||
        replace_attribute(port->sysfs_path, "afu_id", "") < 0 ||
        log_load(controls, port->number, outcome) < 0)
        return -1;
    take_load_time(controls);
    if (complete_load(port) < 0)
        return -1;
    return set_manager_state(&port->card, succeeds ? "operating" : "write error");
}

static int load(const struct load_request *request, uint64_t *status)
{
    const struct fpga_port *port = request->port;
    AUTO_FREE char *controls = xasprintf("%s/../" EMULATED_CONTROLS, port->card.sysfs_path);

    /* The lock lasts until the caller closes the FME. */
    if (TEMP_FAILURE_RETRY(flock(request->fme_fd, LOCK_EX)) < 0)
        return -1;

    struct outcome outcome = decide_outcome(request, controls);
    int result = reaches_hardware(&outcome) ? reconfigure(port, controls, &outcome)
                                            : log_load(controls, port->number, &outcome);

    if (result < 0 || outcome.error_number == 0)
        return result;
    *status = outcome.status;
    errno = outcome.error_number;
    return -1;
}

static const struct variant variant = {
    .layout = &dfl_layout,
    .read_afu_id = read_afu_id,
    .open_port = open_port,
    .open_fme = open_fme,
    .clear_port_errors = clear_port_errors,
    .load = load,
};

/* No kernel has these nodes. The port's folder is mounted instead, where afu_id follows loads. */
static struct fpga_access describe_access(const struct fpga_port *port, bool manage_card)
{
    struct fpga_access access = intel_describe_access(port, manage_card);
    struct fpga_binding *mount = &access.read_only_mount;

    for (size_t i = 0; i < access.node_count; i++)
        TEXT_COPY(access.nodes[i].host_path, "/dev/null");
    TEXT_COPY(mount->host_path, port->sysfs_path);
    snprintf(mount->container_path, sizeof mount->container_path, "/run/kubefpga/ports/%s",
             port->name);
    return access;
}

static char *reset_advice(const struct fpga_port *port)
{
    return xasprintf("reset the emulated port by writing an AFU ID to %s/afu_id", port->name);
}

const struct fpga_driver emulated_driver = {
    .name = "emulated",
    .emulated = true,
    .variant = &variant,
    .describe_access = describe_access,
    .reset_advice = reset_advice,
    INTEL_OPERATIONS,
};
