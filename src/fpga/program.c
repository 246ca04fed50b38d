#include <kubefpga/fpga/program.h>

#include "diagnosis.h"
#include "driver.h"
#include "port.h"

#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

struct fpga_hold {
    struct fpga_port port;
    int fd;
};

static int explain_open_failure(const char *node_path, struct error *err)
{
    int code = errno;

    switch (code) {
    case EBUSY:
        return error_set_code(err, code, "%s is in use: another process has it open", node_path);
    case ENOENT:
        return error_set_code(err, code, "%s does not exist; a container needs the host's /dev",
                              node_path);
    case EACCES:
    case EPERM:
        return error_set_code(err, code,
                              "no permission to open %s; that takes root, and in a "
                              "container privilege",
                              node_path);
    default:
        return error_set_errno(err, "open %s", node_path);
    }
}

struct fpga_hold *fpga_hold(const struct fpga_port *port, struct error *err)
{
    /* Once the port is gone, its node's name may pass to another card's. */
    if (port_is_gone(port)) {
        error_set_code(err, ENODEV, "the port %s is gone from sysfs", port->id);
        return NULL;
    }

    int fd = driver_for(port->driver)->open_port(port);

    if (fd < 0) {
        explain_open_failure(port->node_path, err);
        return NULL;
    }

    struct fpga_hold *hold = xmalloc(sizeof *hold);

    *hold = (struct fpga_hold){ .port = *port, .fd = fd };
    return hold;
}

void fpga_release(struct fpga_hold *hold)
{
    if (!hold)
        return;
    close(hold->fd);
    free(hold);
}

static int blame(enum fpga_load_failure failure, struct error *err)
{
    err->code = failure;
    return -1;
}

static int blame_with_reset_advice(enum fpga_load_failure failure, const struct fpga_port *port,
                                   const char *state, struct error *err)
{
    AUTO_FREE char *advice = port_reset_advice(port);
    const struct error cause = *err;

    return error_set_code(err, failure, "%s. %s: %s", cause.text, state, advice);
}

/* The port must show its AFU ID, or no load could be confirmed. */
static int check_port_answers(const struct fpga_port *port, char afu_id[BITSTREAM_ID_SIZE],
                              struct error *err)
{
    if (fpga_port_read_afu_id(port, afu_id, err) == 0)
        return 0;
    if (err->code == EBUSY)
        return blame_with_reset_advice(FPGA_LOAD_CARD_FAULT, port, "If it stays so", err);
    return blame(FPGA_LOAD_CARD_FAULT, err);
}

int fpga_check_load(const struct fpga_port *port, const struct bitstream *bitstream,
                    struct error *err)
{
    char interface_id[BITSTREAM_ID_SIZE];
    char afu_id[BITSTREAM_ID_SIZE];

    if (port->number < 0)
        return error_set_code(err, FPGA_LOAD_REFUSED, "the port's number is unreadable");
    if (port_is_gone(port))
        return error_set_code(err, FPGA_LOAD_CARD_FAULT, "the port is gone from sysfs");
    /* The kernel does not check the interface ID, and the scan's may be stale. */
    if (port_read_interface_id(port, interface_id, err) < 0)
        return blame(err->code == ENODEV ? FPGA_LOAD_CARD_FAULT : FPGA_LOAD_REFUSED, err);
    if (!text_equal(interface_id, bitstream->interface_id))
        return error_set_code(err, FPGA_LOAD_REFUSED,
                              "the bitstream is for interface %s, but the card has interface %s; "
                              "use a build for that one",
                              bitstream->interface_id, interface_id);
    return check_port_answers(port, afu_id, err);
}

/* Errors of the last function would otherwise pass for the new one's. */
static void clear_old_errors(const struct fpga_port *port)
{
    uint64_t bits = 0;

    if (sysfs_read_bits(port->sysfs_path, "errors/errors", &bits) < 0 || bits == 0)
        return;

    AUTO_FREE char *text = xasprintf("0x%" PRIx64 "\n", bits);

    if (driver_for(port->driver)->clear_port_errors(port, text) < 0) {
        struct error err = { 0 };

        error_set_errno(&err, "clear 0x%" PRIx64, bits);
        log_warning("could not clear the port's old errors", LOG_TEXT("device", port->id),
                    LOG_ERROR(&err));
    }
}

static int explain_failed_load(const struct fpga_port *port, int error_number, uint64_t status,
                               struct error *err)
{
    char afu_id[BITSTREAM_ID_SIZE];
    struct error silence = { 0 };
    bool answers = fpga_port_read_afu_id(port, afu_id, &silence) == 0;

    diagnosis_explain(error_number, status, err);
    if (answers && err->code != FPGA_LOAD_CARD_FAULT)
        return -1;
    /* Whatever the errno says, a port that has fallen silent was touched. */
    return blame_with_reset_advice(
        err->code == FPGA_LOAD_FILE_FAULT ? FPGA_LOAD_FILE_FAULT : FPGA_LOAD_CARD_FAULT, port,
        silence.code == EBUSY ? "The port is now disabled" : "The port may not work", err);
}

static int confirm_load(const struct fpga_port *port, const struct bitstream *bitstream,
                        struct error *err)
{
    char afu_id[BITSTREAM_ID_SIZE];

    if (check_port_answers(port, afu_id, err) < 0)
        return error_wrap(err, "after the load");
    if (!text_equal(afu_id, bitstream->afu_id))
        return error_set_code(err, FPGA_LOAD_FILE_FAULT,
                              "after the load the port shows AFU ID %s, not the %s that the file "
                              "declares; package the file again with its accelerator's own ID",
                              afu_id, bitstream->afu_id);
    return 0;
}

int fpga_load(struct fpga_hold *hold, const struct bitstream *bitstream, struct error *err)
{
    const struct fpga_port *port = &hold->port;
    const struct driver *driver = driver_for(port->driver);

    if (fpga_check_load(port, bitstream, err) < 0)
        return -1;

    AUTO_CLOSE int fme_fd = driver->open_fme(&port->fme);

    if (fme_fd < 0) {
        explain_open_failure(port->fme.node_path, err);
        return blame(FPGA_LOAD_REFUSED, err);
    }
    clear_old_errors(port);

    struct load_request request = { port, fme_fd, bitstream->payload, bitstream->payload_size };
    uint64_t status = 0;
    int error_number = driver->load(&request, &status) < 0 ? errno : 0;

    if (error_number != 0 || status != 0)
        return explain_failed_load(port, error_number, status, err);
    return confirm_load(port, bitstream, err);
}

static int move_port(const struct fpga_fme *fme, int number, int (*move)(int, int),
                     const char *when_busy, struct error *err)
{
    if (!move)
        return error_set(err, "%s is emulated, and has no SR-IOV", fme->name);

    AUTO_CLOSE int fd = driver_for(fme->driver)->open_fme(fme);

    if (fd < 0)
        return explain_open_failure(fme->node_path, err);
    if (move(fd, number) == 0)
        return 0;
    if (errno == EBUSY)
        return error_set_code(err, EBUSY, "port %d of %s %s", number, fme->name, when_busy);
    if (errno == ENODEV)
        return error_set_code(err, ENODEV, "%s has no port %d", fme->name, number);
    /* DFL turns its ENODEV into this on the way out. */
    if (errno == EINVAL)
        return error_set_errno(err, "the driver refused to move port %d of %s, which may not exist",
                               number, fme->name);
    return error_set_errno(err, "the driver refused to move port %d of %s", number, fme->name);
}

int fpga_fme_release_port(const struct fpga_fme *fme, int number, struct error *err)
{
    return move_port(fme, number, driver_for(fme->driver)->release_port,
                     "is open, or is released already", err);
}

int fpga_fme_assign_port(const struct fpga_fme *fme, int number, struct error *err)
{
    return move_port(fme, number, driver_for(fme->driver)->assign_port, "is assigned already", err);
}
