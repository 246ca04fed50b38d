/* What changes a card, real or emulated: a load, with who is to blame for a failure, and a reset.
 */
#include "xocl.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/bitstream/xclbin.h>

#include <errno.h>
#include <stdio.h>
#include <time.h>

enum {
    RESET_PATIENCE_MS = 320 * 1000, /* as XRT's tools have */
    RESET_POLL_NS = 50 * 1000 * 1000,
};

/* Any other is put down to the card. */
static const struct {
    int error_number;
    enum fpga_load_failure blame;
    const char *meaning;
} failures[] = {
    { EBUSY, FPGA_LOAD_REFUSED, "a process is using the card's compute units; end it first" },
    { EPERM, FPGA_LOAD_REFUSED, "a process still has buffers in the card's memory; end it first" },
    { EOPNOTSUPP, FPGA_LOAD_REFUSED,
      "the file's timestamp is not that of the card's shell; use a build for that shell" },
    { E2BIG, FPGA_LOAD_REFUSED,
      "the file wants more host memory than the card has been given; set more aside with `xbutil "
      "configure --host-mem`" },
    { ENOMEM, FPGA_LOAD_REFUSED, "the kernel has no memory for the file; free some and try again" },
    { EAGAIN, FPGA_LOAD_REFUSED, "the driver is plugging the card in anew; try again shortly" },
    { EINVAL, FPGA_LOAD_FILE_FAULT,
      "the driver finds the file malformed, or not for this shell; the kernel's log says which" },
    { ENODATA, FPGA_LOAD_FILE_FAULT, "the file has no logic for the card; link it for hardware" },
    { EKEYREJECTED, FPGA_LOAD_FILE_FAULT,
      "the node takes only signed files, as under Secure Boot, and this one's signature is missing "
      "or bad; sign it with a key of the kernel's keyring" },
    { EDEADLK, FPGA_LOAD_CARD_HUNG, "a compute unit has hung" },
    { ETIMEDOUT, FPGA_LOAD_CARD_FAULT,
      "the card's management side did not answer; see that xclmgmt is loaded, or in a virtual "
      "machine that mpd runs" },
};

static void add_node(struct fpga_access *access, const char *folder, const char *name)
{
    struct fpga_binding *node = &access->nodes[access->node_count++];

    snprintf(node->container_path, sizeof node->container_path, "/dev/%s/%s", folder, name);
}

/* XRT finds a card by the names in sysfs, so each node keeps its path. */
struct fpga_access xocl_describe_access(const struct fpga_port *port, bool manage_card)
{
    AUTO_FREE char *root = xocl_root_of(port);
    struct fpga_access access = { 0 };

    (void)manage_card; /* the render node is enough to load it */
    add_node(&access, "dri", port->name);
    if (port->dma_node_name[0])
        add_node(&access, "xfpga", port->dma_node_name);
    for (size_t i = 0; i < access.node_count; i++) {
        AUTO_FREE char *path = xasprintf("%s%s", root, access.nodes[i].container_path);

        TEXT_COPY(access.nodes[i].host_path, path);
    }
    return access;
}

/* The driver's own check lets through files that hang a card. */
int xocl_check_fit(const struct fpga_port *port, const struct bitstream *bitstream,
                   struct error *err)
{
    struct fpga_shell shell = { 0 };
    char interface_id[BITSTREAM_ID_SIZE];

    if (!port->healthy)
        return error_set_code(err, FPGA_LOAD_CARD_FAULT, "%s", port->reason);
    if (xocl_read_shell(port, &shell, interface_id, err) < 0)
        return driver_blame(FPGA_LOAD_CARD_FAULT, err);

    const struct xclbin_shell now = { shell.name, shell.interfaces, shell.timestamp };

    return xclbin_check_fit(bitstream, &now, err) < 0 ? driver_blame(FPGA_LOAD_REFUSED, err) : 0;
}

/* The driver takes the UUID from the file, so another one is never the file's fault. */
static int read_back(const struct fpga_port *port, const struct bitstream *bitstream,
                     struct error *err)
{
    char uuid[BITSTREAM_ID_SIZE];

    if (xocl_identify(port, uuid, err) < 0) {
        error_wrap(err, "after the load");
        return driver_blame(FPGA_LOAD_CARD_FAULT, err);
    }
    if (text_equal(uuid, bitstream->afu_id))
        return 0;
    return error_set_code(err, FPGA_LOAD_CARD_FAULT,
                          "the driver took the file, but the card shows UUID %s and not %s; the "
                          "kernel's log may say why",
                          uuid, bitstream->afu_id);
}

int xocl_load(struct fpga_hold *hold, const struct bitstream *bitstream, struct error *err)
{
    if (xocl_calls_of(&hold->port)->load(hold, bitstream) == 0)
        return read_back(&hold->port, bitstream, err);

    int code = errno;

    error_set_code(err, FPGA_LOAD_CARD_FAULT, "the load failed (%s); the kernel's log may say why",
                   strerror(code));
    for (size_t i = 0; i < ARRAY_SIZE(failures); i++) {
        if (failures[i].error_number == code)
            error_set_code(err, (int)failures[i].blame, "%s (%s)", failures[i].meaning,
                           strerrorname_np(code));
    }
    return code == EDEADLK ? driver_advise_reset(&hold->port, err) : -1;
}

/* Two seconds later the driver kills whoever has the card open, so the hold ends at once. */
static int begin_reset(const struct fpga_port *port, struct error *err)
{
    AUTO(fpga_release) struct fpga_hold *hold = fpga_hold(port, err);

    if (!hold)
        return -1;
    if (xocl_calls_of(port)->begin_reset(hold) == 0)
        return 0;
    if (errno == EOPNOTSUPP)
        return error_set(err, "the card's administrator has turned resets off on this side; run "
                              "`xbmgmt reset` where its management function is");
    return error_set_errno(err, "ask the driver for a hot reset");
}

/* From the request on, the driver lets nobody open the card until it is back. */
int xocl_reset(const struct reset_request *request, struct error *err)
{
    const struct fpga_port *port = &request->ports[0];
    int64_t deadline_ms = clock_monotonic_ms() + RESET_PATIENCE_MS;

    if (!port->name[0])
        return error_set(err, "%s", port->reason);
    if (xocl_is_offline(port))
        return error_set_code(err, EBUSY, "the card is in the middle of a reset already");
    if (!xocl_is_ready(port))
        return error_set(err, "%s", port->reason);
    if (xocl_check_supported(&port->shell, err) < 0 || begin_reset(port, err) < 0)
        return -1;
    while (xocl_is_offline(port) || !xocl_is_ready(port)) {
        if (clock_monotonic_ms() >= deadline_ms || !sysfs_exists(port->class_path, "user_pf"))
            return error_set(err, "the card did not come back; power-cycle the node");
        nanosleep(&(struct timespec){ .tv_nsec = RESET_POLL_NS }, NULL);
    }
    return 0;
}
