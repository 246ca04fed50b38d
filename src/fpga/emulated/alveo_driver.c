/*
 * The driver of emulated Alveo cards, which behaves as xocl does. A real load or reset runs to its
 * end even if its process is killed, so each is written down as pending, and whoever looks at the
 * card after its time completes it.
 */
#include "alveo.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>
#include <kubefpga/bitstream/xclbin.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define CONTROL(name) XOCL_EMULATED "/" name

static char *controls_of(const struct fpga_port *port)
{
    return xasprintf("%s/" XOCL_EMULATED, port->sysfs_path);
}

/* What a container sees at /run/kubefpga/ports. */
static char *folder_of(const struct fpga_port *port)
{
    return xasprintf("%s/drm/%s", port->sysfs_path, port->name);
}

static int write_uuid(const struct fpga_port *port, const char *uuid)
{
    AUTO_FREE char *folder = folder_of(port);

    return emulated_write(folder, "afu_id", uuid);
}

/* Keeps the steps of beginning and completing together. Returns a descriptor. */
static int lock_card(const struct fpga_port *port)
{
    int fd = open(port->sysfs_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    TEMP_FAILURE_RETRY(flock(fd, LOCK_EX));
    return fd;
}

static void complete(const struct fpga_port *port, int64_t now_us)
{
    AUTO_FREE char *path = xasprintf("%s/" CONTROL(ALVEO_PENDING), port->sysfs_path);
    struct attribute pending;
    char *uuid = NULL;

    if (access(path, F_OK) < 0)
        return;

    AUTO_CLOSE int lock = lock_card(port);

    if (lock < 0 || sysfs_read(port->sysfs_path, CONTROL(ALVEO_PENDING), &pending) < 0 ||
        strtoll(pending.text, &uuid, 10) > now_us)
        return;
    if (write_uuid(port, uuid + strspn(uuid, " ")) == 0 &&
        emulated_write(port->sysfs_path, "kdsstat", ALVEO_IDLE_STATISTICS) == 0 &&
        emulated_write(port->sysfs_path, "dev_offline", "0") == 0)
        unlink(path);
}

static void catch_up(const struct fpga_port *port)
{
    complete(port, clock_wall_us());
}

/* `shown` is the attribute that says meanwhile what goes on. */
static int begin(const struct fpga_port *port, const char *time_control, const char *uuid,
                 struct emulated_file shown)
{
    AUTO_FREE char *controls = controls_of(port);
    AUTO_CLOSE int lock = lock_card(port);
    int64_t ms = 0;

    sysfs_read_integer(controls, time_control, &ms);

    AUTO_FREE char *pending = xasprintf("%" PRId64 " %s", clock_wall_us() + ms * 1000, uuid);

    if (lock < 0 || emulated_write(controls, ALVEO_PENDING, pending) < 0 ||
        emulated_write(port->sysfs_path, shown.name, shown.text) < 0 ||
        emulated_write(controls, ALVEO_REACHED, "") < 0)
        return -1;
    return write_uuid(port, "");
}

static int note_reached_banks(const char *controls, const struct xclbin *xclbin)
{
    AUTO_BUFFER struct buffer lines = { 0 };

    for (size_t i = 0; i < xclbin->bank_count; i++) {
        if (xclbin->banks[i].used)
            buffer_printf(&lines, "%" PRIu64 " %" PRIu64 "\n", xclbin->banks[i].base,
                          xclbin->banks[i].size);
    }
    return emulated_write(controls, ALVEO_REACHED, buffer_text(&lines));
}

/* An errno, or 0. Logic from elsewhere loads too, as the driver checks none. */
static int decide_outcome(const char *controls, const struct bitstream *bitstream,
                          struct emulated_image *image)
{
    const uint8_t *end = bitstream->payload + bitstream->payload_size;
    const uint8_t *logic = memmem(bitstream->payload, bitstream->payload_size,
                                  EMULATED_PAYLOAD_MARK, strlen(EMULATED_PAYLOAD_MARK));
    int outcome = logic && emulated_image_parse(logic, (size_t)(end - logic), image) ? EIO : 0;
    uint64_t status = 0;

    if (!text_equal(bitstream->afu_id, ALVEO_CLEARING_UUID) ||
        emulated_is_set(controls, ALVEO_FAIL_CLEARING_FILE))
        emulated_take_failure(controls, &outcome, &status);
    return outcome;
}

/* The driver finds every other fault before the old logic goes. */
static bool reaches_hardware(int outcome)
{
    return outcome == 0 || outcome == EIO || outcome == ETIMEDOUT || outcome == ENODATA ||
           outcome == EKEYREJECTED;
}

static int load(const struct fpga_hold *hold, const struct bitstream *bitstream)
{
    const struct fpga_port *port = &hold->port;
    AUTO_FREE char *controls = controls_of(port);
    struct emulated_image image = { 0 };
    int outcome = decide_outcome(controls, bitstream, &image);
    AUTO_FREE char *fields = xasprintf("port=0 afu=%s build=%s result=%s", bitstream->afu_id,
                                       image.build, outcome ? strerrorname_np(outcome) : "ok");

    if (reaches_hardware(outcome) &&
        begin(port, EMULATED_LOAD_TIME, outcome ? FPGA_BLANK_ID : bitstream->afu_id,
              (struct emulated_file){ "kdsstat", XOCL_LOADING }) < 0)
        return -1;
    if (emulated_log(controls, EMULATED_LOG, fields) < 0 ||
        (outcome == 0 && note_reached_banks(controls, bitstream->xclbin) < 0))
        return -1;
    if (reaches_hardware(outcome)) {
        emulated_take_time(controls, EMULATED_LOAD_TIME);
        complete(port, INT64_MAX);
    }
    errno = outcome;
    return outcome ? -1 : 0;
}

static bool is_reached(const char *controls, uint64_t address, size_t size)
{
    struct attribute banks;
    char *next = banks.text;

    sysfs_read_lines(controls, ALVEO_REACHED, &banks);
    for (const char *line = NULL; next != line;) {
        line = next;

        uint64_t base = strtoull(next, &next, 10);
        uint64_t bank_size = strtoull(next, &next, 10);

        if (address >= base && address + size <= base + bank_size)
            return true;
    }
    return false;
}

static int write_memory(const struct fpga_hold *hold, uint64_t address, const void *bytes,
                        size_t size)
{
    AUTO_FREE char *controls = controls_of(&hold->port);
    AUTO_FREE char *path = xasprintf("%s/" ALVEO_MEMORY, controls);

    if (emulated_is_set(controls, ALVEO_FAIL_CLEAR) || !is_reached(controls, address, size)) {
        errno = EIO;
        return -1;
    }

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

    if (fd < 0 || lseek(fd, (off_t)address, SEEK_SET) < 0)
        return -1;
    return file_write_all(fd, bytes, size);
}

static int begin_reset(const struct fpga_hold *hold)
{
    const struct fpga_port *port = &hold->port;
    AUTO_FREE char *controls = controls_of(port);

    if (begin(port, EMULATED_RESET_TIME, FPGA_BLANK_ID,
              (struct emulated_file){ "dev_offline", "1" }) < 0 ||
        emulated_log(controls, EMULATED_RESET_LOG, "") < 0)
        return -1;
    if (emulated_is_set(controls, EMULATED_FAIL_RESET))
        return 0;
    return emulated_write(port->sysfs_path, "device_bad_state", "0");
}

static int hold(struct fpga_hold *hold, struct error *err)
{
    AUTO_FREE char *folder = folder_of(&hold->port);
    int fd = emulated_lock(folder);

    if (fd < 0)
        return driver_explain_open_failure(hold->port.node_path, err);
    hold->fds[hold->fd_count++] = fd;
    return 0;
}

static struct fpga_access describe_access(const struct fpga_port *port, bool manage_card)
{
    AUTO_FREE char *folder = folder_of(port);

    return emulated_access(xocl_describe_access(port, manage_card), folder, port->name);
}

/* Spares a real node a second walk over all of its PCI functions. */
static int scan(const struct fpga_driver *driver, const char *root, struct fpga_scan *found,
                struct error *err)
{
    AUTO_GLOB glob_t cards = sysfs_glob(root, "sys/class/fpga_region/*/" EMULATED_CONTROLS);

    return cards.gl_pathc > 0 ? xocl_scan(driver, root, found, err) : 0;
}

static const struct xocl_calls calls = {
    .catch_up = catch_up,
    .load = load,
    .write_memory = write_memory,
    .begin_reset = begin_reset,
};

const struct fpga_driver emulated_alveo_driver = {
    .name = "emulated",
    .emulated = true,
    .variant = &calls,
    .scan = scan,
    .describe_access = describe_access,
    .hold = hold,
    XOCL_OPERATIONS,
};
