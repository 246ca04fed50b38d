/* All that takes a device node: holding a port, loading it, and what a failed load means. */
#include "region.h"

#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

struct cause {
    int key;
    enum fpga_load_failure failure;
    const char *text;
};

static const struct cause errno_causes[] = {
    { EINVAL, FPGA_LOAD_REFUSED,
      "the driver refused the request's port number or size; check that the port was not released "
      "for SR-IOV, and that all of the driver's modules are loaded (with DFL also dfl-afu and "
      "dfl-fme-br)" },
    { EFAULT, FPGA_LOAD_REFUSED,
      "the driver could not read the bitstream from memory; report this as a bug in kubefpga" },
    { ENOMEM, FPGA_LOAD_REFUSED,
      "the kernel has no memory for its copy of the bitstream; free some on the node" },
    { EBUSY, FPGA_LOAD_REFUSED, "another program is reconfiguring the card; try again" },
    { ENOTTY, FPGA_LOAD_REFUSED,
      "the FME's device node does not know the request; check that it belongs to the FPGA driver" },
    { ENODEV, FPGA_LOAD_CARD_FAULT,
      "the driver cannot find the port: the card was removed, or the port was released for "
      "SR-IOV" },
    { ETIMEDOUT, FPGA_LOAD_CARD_FAULT, "the card did not answer in time" },
    /* DFL passes on neither the timeout bit, which is the card's fault, nor the secure load bit. */
    { EIO, FPGA_LOAD_CARD_FAULT,
      "the load failed and the driver gives no reason: either the card timed out, or the file is "
      "not signed as the card demands" },
};

static const struct cause status_causes[] = {
    { LOAD_STATUS_CRC, FPGA_LOAD_FILE_FAULT,
      "a CRC error (the file is damaged or truncated; copy it again)" },
    { LOAD_STATUS_INCOMPATIBLE, FPGA_LOAD_FILE_FAULT,
      "an incompatible image (rebuild it for the card's static image)" },
    { LOAD_STATUS_SECURE_LOAD, FPGA_LOAD_FILE_FAULT,
      "a secure load error (sign the file with PACSign and a key that the card trusts)" },
    { LOAD_STATUS_OPERATION, FPGA_LOAD_CARD_FAULT, "an operation error" },
    { LOAD_STATUS_PROTOCOL, FPGA_LOAD_CARD_FAULT, "an IP protocol error" },
    { LOAD_STATUS_OVERFLOW, FPGA_LOAD_CARD_FAULT, "a FIFO overflow" },
    { LOAD_STATUS_TIMEOUT, FPGA_LOAD_CARD_FAULT, "a timeout" },
};

static int explain_status(uint64_t status, struct error *err)
{
    AUTO_BUFFER struct buffer list = { 0 };
    enum fpga_load_failure failure = FPGA_LOAD_CARD_FAULT;

    for (size_t i = 0; i < ARRAY_SIZE(status_causes); i++) {
        const struct cause *cause = &status_causes[i];

        if (!(status & (uint64_t)cause->key))
            continue;
        status &= ~(uint64_t)cause->key;
        buffer_printf(&list, "%s%s", list.length ? " and " : "", cause->text);
        /* A bad file can raise the other bits too, but not the other way round. */
        if (cause->failure == FPGA_LOAD_FILE_FAULT)
            failure = FPGA_LOAD_FILE_FAULT;
    }
    if (status)
        buffer_printf(&list, "%sunknown status bits 0x%" PRIx64, list.length ? " and " : "",
                      status);
    return error_set_code(err, failure, "the card reported %s", buffer_text(&list));
}

static int diagnose(int error_number, uint64_t status, struct error *err)
{
    if (status)
        return explain_status(status, err);
    for (size_t i = 0; i < ARRAY_SIZE(errno_causes); i++) {
        if (errno_causes[i].key == error_number)
            return error_set_code(err, errno_causes[i].failure, "%s (%s)", errno_causes[i].text,
                                  strerrorname_np(error_number));
    }
    errno = error_number;
    error_set_errno(err, "the driver refused the load, and the kernel's log may say why");
    err->code = FPGA_LOAD_REFUSED;
    return -1;
}

int intel_open_port_node(const struct fpga_port *port)
{
    return open(port->node_path, O_RDWR | O_EXCL | O_CLOEXEC);
}

int intel_open_fme_node(const struct fpga_card *fme)
{
    return open(fme->node_path, O_RDWR | O_CLOEXEC);
}

/* The agent's root is not the host's, so these paths are not the scan's. */
static void add_node(struct fpga_access *access, const char *name)
{
    struct fpga_binding *node = &access->nodes[access->node_count++];

    snprintf(node->container_path, sizeof node->container_path, "/dev/%s", name);
    TEXT_COPY(node->host_path, node->container_path);
}

static void add_vfio_nodes(struct fpga_access *access, const struct fpga_port *port)
{
    int groups[FPGA_MAX_FUNCTIONS];
    size_t count = region_list_groups(port, groups);

    add_node(access, "vfio/vfio");
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *name = xasprintf("vfio/%d", groups[i]);

        add_node(access, name);
    }
}

struct fpga_access intel_describe_access(const struct fpga_port *port, bool manage_card)
{
    struct fpga_access access = { 0 };

    add_node(&access, port->name);
    if (port->hides_function)
        add_vfio_nodes(&access, port);
    else if (manage_card && port->card.name[0])
        add_node(&access, port->card.name);
    return access;
}

/*
 * A job that uses a group need not have the port open, and the port's last close resets it. So the
 * groups are opened before the port, and closed after it.
 */
int intel_hold(struct fpga_hold *hold, struct error *err)
{
    const struct fpga_port *port = &hold->port;
    AUTO_HELD_GROUPS struct held_groups held = { 0 };

    /* Once the port is gone, its node's name may pass to another card's. */
    if (intel_port_is_gone(port))
        return error_set_code(err, ENODEV, "the port %s is gone from sysfs", port->id);
    if (port->hides_function && region_hold_groups(port, &held, err) < 0)
        return -1;

    int fd = variant_of(port->driver)->open_port(port);

    if (fd < 0)
        return driver_explain_open_failure(port->node_path, err);
    hold->fds[hold->fd_count++] = fd;
    for (size_t i = 0; i < held.count; i++)
        hold->fds[hold->fd_count++] = STEAL_FD(held.groups[i].fd);
    return 0;
}

int intel_check_load(const struct fpga_port *port, char interface_id[BITSTREAM_ID_SIZE],
                     struct error *err)
{
    if (intel_port_is_gone(port))
        return error_set_code(err, FPGA_LOAD_CARD_FAULT, "the port is gone from sysfs");
    if (port->number < 0 || !intel_is_driven(port->sysfs_path))
        return error_set_code(err, FPGA_LOAD_REFUSED, "%s", port->reason);
    /* Another load would wipe out the only sign of that. */
    if (intel_has_failed_behind_virtual_function(port)) {
        error_set_code(err, FPGA_LOAD_CARD_FAULT, "a load behind a virtual function has failed");
        return driver_advise_reset(port, err);
    }
    if (intel_read_interface(port, interface_id, err) < 0)
        return driver_blame(err->code == ENODEV ? FPGA_LOAD_CARD_FAULT : FPGA_LOAD_REFUSED, err);
    if (port->hides_function && region_check(port, err) < 0)
        return driver_blame(FPGA_LOAD_REFUSED, err);
    return 0;
}

/* Errors of the last function would otherwise pass for the new one's. */
static void clear_old_errors(const struct fpga_port *port)
{
    uint64_t bits = 0;

    if (sysfs_read_bits(port->sysfs_path, "errors/errors", &bits) < 0 || bits == 0)
        return;

    AUTO_FREE char *text = xasprintf("0x%" PRIx64 "\n", bits);

    if (variant_of(port->driver)->clear_port_errors(port, text) < 0) {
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
    bool answers = intel_identify(port, afu_id, &silence) == 0;

    diagnose(error_number, status, err);
    if (answers && err->code != FPGA_LOAD_CARD_FAULT)
        return -1;

    const struct error cause = *err;
    /* Whatever the errno says, a port that has fallen silent was touched. */
    int failure = cause.code == FPGA_LOAD_FILE_FAULT ? FPGA_LOAD_FILE_FAULT : FPGA_LOAD_CARD_FAULT;

    if (silence.code == ENODEV)
        return error_set_code(err, failure, "%s. Now %s", cause.text, silence.text);
    error_set_code(err, failure, "%s. The port %s", cause.text,
                   answers ? "may not work" : "is now disabled");
    return driver_advise_reset(port, err);
}

int intel_load(struct fpga_hold *hold, const struct bitstream *bitstream, struct error *err)
{
    const struct fpga_port *port = &hold->port;
    const struct variant *variant = variant_of(port->driver);
    AUTO_CLOSE int fme_fd = variant->open_fme(&port->card);

    if (fme_fd < 0) {
        driver_explain_open_failure(port->card.node_path, err);
        return driver_blame(FPGA_LOAD_REFUSED, err);
    }
    clear_old_errors(port);

    struct load_request request = { port, fme_fd, bitstream->payload, bitstream->payload_size };
    uint64_t status = 0;
    int error_number = variant->load(&request, &status) < 0 ? errno : 0;

    if (error_number != 0 || status != 0)
        return explain_failed_load(port, error_number, status, err);
    return 0;
}

static int move_port(const struct fpga_card *fme, int number, int (*move)(int, int),
                     const char *when_busy, struct error *err)
{
    if (!move)
        return error_set(err, "%s is emulated, and has no SR-IOV", fme->name);

    AUTO_CLOSE int fd = variant_of(fme->driver)->open_fme(fme);

    if (fd < 0)
        return driver_explain_open_failure(fme->node_path, err);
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

int intel_release_port(const struct fpga_card *fme, int number, struct error *err)
{
    return move_port(fme, number, variant_of(fme->driver)->release_port,
                     "is open, or is released already", err);
}

int intel_assign_port(const struct fpga_card *fme, int number, struct error *err)
{
    return move_port(fme, number, variant_of(fme->driver)->assign_port, "is assigned already", err);
}
