/*
 * The driver of emulated cards, which behaves as the kernel's DFL does. All of its state is in
 * files, so that processes share it:
 *
 * - An empty afu_id is a disabled port, and reads as EBUSY.
 * - A lock on the FME's folder is the kernel's lock for the time of a load.
 * - afu_id.next and state.next are what a load in progress will leave. A real load runs to its end
 *   even if its process is killed, so whoever finds the first with the FME unlocked completes it.
 */
#include "controls.h"

#include <kubefpga/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define NEXT_AFU_ID "afu_id.next"
#define NEXT_STATE "state.next"

enum {
    POWER_STATE_AP6 = 6,
};

struct outcome {
    int error_number;
    uint64_t status;
    struct emulated_image image;
};

static char *controls_of(const struct fpga_port *port)
{
    return xasprintf("%s/../" EMULATED_CONTROLS, port->sysfs_path);
}

/* The caller has locked the FME. */
static int complete_load(const struct fpga_port *port)
{
    AUTO_FREE char *next = xasprintf("%s/" NEXT_AFU_ID, port->sysfs_path);
    AUTO_FREE char *current = xasprintf("%s/afu_id", port->sysfs_path);
    struct attribute value;
    struct attribute state;

    if (sysfs_read(port->sysfs_path, NEXT_STATE, &state) < 0)
        TEXT_COPY(state.text, "operating");

    /* What was written to afu_id meanwhile stays, so that a port can die during a load. */
    bool overtaken = intel_read_afu_id_file(port, &value) == 0 && value.text[0] != '\0';

    if ((overtaken ? unlink(next) : rename(next, current)) < 0 && errno != ENOENT)
        return -1;
    return emulated_write_manager(port->card.sysfs_path, "state", state.text);
}

static int open_fme(const struct fpga_card *fme)
{
    return open(fme->sysfs_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int read_afu_id(const struct fpga_port *port, struct attribute *value)
{
    AUTO_FREE char *controls = controls_of(port);

    if (sysfs_exists(port->sysfs_path, NEXT_AFU_ID)) {
        AUTO_CLOSE int fme_fd = open_fme(&port->card);

        if (fme_fd >= 0 && flock(fme_fd, LOCK_SH | LOCK_NB) == 0)
            complete_load(port);
    }
    if (emulated_is_ofs(port)) {
        errno = ENOENT;
        return -1;
    }
    if (intel_read_afu_id_file(port, value) < 0)
        return -1;
    if (emulated_is_set(controls, EMULATED_DEAD))
        TEXT_COPY(value->text, DEAD_ID);
    if (value->text[0] == '\0') {
        errno = EBUSY;
        return -1;
    }
    return 0;
}

static int open_port(const struct fpga_port *port)
{
    return emulated_lock(port->sysfs_path);
}

/* Whether the port fails to acknowledge at that moment. Each order holds once. */
static bool misses_acknowledgement(const struct fpga_port *port, const char *moment)
{
    AUTO_FREE char *controls = controls_of(port);
    struct attribute order;

    return sysfs_read(controls, EMULATED_MISS_ACK, &order) == 0 && text_equal(order.text, moment) &&
           emulated_write(controls, EMULATED_MISS_ACK, "") == 0;
}

/* The kernel leaves a port disabled whose reset is not acknowledged. Its function is unharmed. */
static int reset_port(const struct fpga_port *port, const char *moment)
{
    struct attribute afu_id;

    if (intel_read_afu_id_file(port, &afu_id) < 0 || !afu_id.text[0] ||
        !misses_acknowledgement(port, moment))
        return 0;
    if (emulated_write(port->sysfs_path, EMULATED_KEPT_AFU_ID, afu_id.text) == 0 &&
        emulated_write(port->sysfs_path, "afu_id", "") == 0)
        errno = ETIMEDOUT;
    return -1;
}

static void release(const struct fpga_hold *hold)
{
    reset_port(&hold->port, "close");
}

static int clear_port_errors(const struct fpga_port *port, const char *bits)
{
    uint64_t power_state = 0;

    (void)bits;
    sysfs_read_bits(port->sysfs_path, "power_state", &power_state);
    if (power_state == POWER_STATE_AP6) {
        errno = EBUSY;
        return -1;
    }
    if (reset_port(port, "clear") < 0)
        return -1;
    return emulated_write(port->sysfs_path, "errors/errors", "0x0");
}

static struct outcome decide_outcome(const struct load_request *request, const char *controls)
{
    struct outcome outcome = { 0 };

    outcome.status = emulated_image_parse(request->payload, request->payload_size, &outcome.image);
    if (!outcome.status && !text_equal(outcome.image.interface_id, request->port->interface_id))
        outcome.status = LOAD_STATUS_INCOMPATIBLE;
    if (outcome.status)
        outcome.error_number = EIO;

    emulated_take_failure(controls, &outcome.error_number, &outcome.status);
    return outcome;
}

static int log_load(const char *controls, int port_number, const struct outcome *outcome)
{
    AUTO_FREE char *fields =
        xasprintf("port=%d afu=%s build=%s result=%s", port_number, outcome->image.afu_id,
                  outcome->image.build,
                  outcome->error_number ? strerrorname_np(outcome->error_number) : "ok");

    return emulated_log(controls, EMULATED_LOG, fields);
}

/* The kernel finds every other fault before it disables the port. */
static bool reaches_hardware(const struct outcome *outcome)
{
    return outcome->error_number == 0 || outcome->error_number == EIO ||
           outcome->error_number == ETIMEDOUT;
}

static int reconfigure(const struct fpga_port *port, const char *controls, struct outcome *outcome)
{
    const char *fme = port->card.sysfs_path;
    AUTO_FREE char *kept = xasprintf("%s/" EMULATED_KEPT_AFU_ID, port->sysfs_path);
    AUTO_BUFFER struct buffer status = { 0 };
    struct attribute before;

    if (reset_port(port, "load") < 0) {
        outcome->error_number = errno;
        return log_load(controls, port->number, outcome);
    }
    intel_read_afu_id_file(port, &before);
    unlink(kept);
    dfl_format_load_status(outcome->status, &status);

    /* The kernel counts how often a port was disabled, so not even a good load revives one. */
    const char *after = outcome->error_number || !before.text[0] ? "" : outcome->image.afu_id;
    const char *state = outcome->error_number ? "write complete error" : "operating";

    if (after[0] && misses_acknowledgement(port, "loaded"))
        outcome->error_number = ETIMEDOUT;
    if (emulated_write_manager(fme, "state", "write") < 0 ||
        emulated_write_manager(fme, "status", buffer_text(&status)) < 0 ||
        emulated_write(port->sysfs_path, NEXT_STATE, state) < 0 ||
        emulated_write(port->sysfs_path, NEXT_AFU_ID, after) < 0 ||
        emulated_write(port->sysfs_path, "afu_id", "") < 0 ||
        log_load(controls, port->number, outcome) < 0)
        return -1;
    emulated_take_time(controls, EMULATED_LOAD_TIME);
    return complete_load(port);
}

static int load(const struct load_request *request, uint64_t *status)
{
    const struct fpga_port *port = request->port;
    AUTO_FREE char *controls = controls_of(port);

    /* The lock lasts until the caller closes the FME. */
    if (TEMP_FAILURE_RETRY(flock(request->fme_fd, LOCK_EX)) < 0)
        return -1;

    struct outcome outcome = decide_outcome(request, controls);
    int result = reaches_hardware(&outcome) ? reconfigure(port, controls, &outcome)
                                            : log_load(controls, port->number, &outcome);

    if (result < 0 || outcome.error_number == 0)
        return result;
    if (outcome.error_number == EIO)
        *status = dfl_read_load_status(&port->card);
    errno = outcome.error_number;
    return -1;
}

static int emulate_pll(const char *folder, struct fpga_clocks clocks)
{
    AUTO_FREE char *text = xasprintf("%" PRId64 " %" PRId64, clocks.low_khz, clocks.high_khz);

    return emulated_write(folder, "frequency", text);
}

static const struct variant variant = {
    .layout = &dfl_layout,
    .read_afu_id = read_afu_id,
    .open_port = open_port,
    .open_fme = open_fme,
    .clear_port_errors = clear_port_errors,
    .load = load,
    .emulate_pll = emulate_pll,
    .vfio = &emulated_vfio,
};

static struct fpga_access describe_access(const struct fpga_port *port, bool manage_card)
{
    return emulated_access(intel_describe_access(port, manage_card), port->sysfs_path, port->name);
}

const struct fpga_driver emulated_driver = {
    .name = "emulated",
    .vendor = "intel",
    .emulated = true,
    .variant = &variant,
    .describe_access = describe_access,
    .release = release,
    .can_bind = emulated_can_bind,
    .reset = emulated_reset,
    INTEL_OPERATIONS,
};
