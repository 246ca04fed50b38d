/*
 * The order of any vendor's reset: one at a time, find the card, reset it, set it up, and check the
 * result. Setting up alone takes the same turn.
 */
#include "driver.h"
#include "pci.h"

#include <kubefpga/base/sysfs.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

/* Leaves only the card's own ports in the scan. */
static int scan_card(const char *root, const char *card_id, struct fpga_scan *scan,
                     struct error *err)
{
    size_t kept = 0;

    if (fpga_scan(root, scan, err) < 0)
        return -1;
    for (size_t i = 0; i < scan->port_count; i++) {
        if (text_equal(scan->ports[i].card.id, card_id))
            scan->ports[kept++] = scan->ports[i];
    }
    scan->port_count = kept;
    return 0;
}

static const struct fpga_driver *find_driver_of_unbound(const char *root, const char *card_id)
{
    AUTO_FREE char *function = pci_function_path(root, card_id);

    for (const struct fpga_driver *const *driver = fpga_drivers; *driver; driver++) {
        if (!strchr(card_id, '/') && (*driver)->can_bind && (*driver)->can_bind(*driver, function))
            return *driver;
    }
    return NULL;
}

/* Returns a descriptor, whose closing ends the turn. */
static int take_turn(const char *root, struct error *err)
{
    AUTO_FREE char *sys = xasprintf("%s/sys", root);
    AUTO_CLOSE int turn = open(sys, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (turn >= 0 && flock(turn, LOCK_EX | LOCK_NB) == 0)
        return STEAL_FD(turn);
    if (errno == EWOULDBLOCK)
        return error_set_code(err, EBUSY, "another reset is under way, or a card is being set up");
    return error_set_errno(err, "lock %s", sys);
}

static int set_up_ports(const char *root, const struct fpga_scan *scan, struct error *err)
{
    for (size_t i = 0; i < scan->port_count; i++) {
        const struct fpga_port *port = &scan->ports[i];

        if (port->hides_function && port->driver->set_up(root, port, err) < 0)
            return -1;
    }
    return 0;
}

int fpga_setup(const char *root, const char *card_id, struct error *err)
{
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };
    AUTO_CLOSE int turn = take_turn(root, err);

    if (turn < 0 || scan_card(root, card_id, &scan, err) < 0)
        return -1;
    if (!fpga_scan_find_card(&scan, card_id))
        return error_set_code(err, ENODEV, "there is no such card");
    return set_up_ports(root, &scan, err);
}

static int set_up_again(const struct reset_request *request, struct error *err)
{
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };

    if (scan_card(request->root, request->card_id, &scan, err) < 0)
        return -1;
    if (set_up_ports(request->root, &scan, err) == 0)
        return 0;
    err->code = 0; /* EBUSY would promise that the card is as it was */
    return error_wrap(err, "the card is back, but not set up");
}

static int check_result(const struct reset_request *request, struct error *err)
{
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };

    if (scan_card(request->root, request->card_id, &scan, err) < 0)
        return -1;
    if (!fpga_scan_find_card(&scan, request->card_id))
        return error_set(err, "the card did not come back; power-cycle the node");
    if (scan.port_count < request->port_count)
        return error_set(err, "%zu of the card's %zu ports came back; the kernel's log may say why",
                         scan.port_count, request->port_count);
    for (size_t i = 0; i < scan.port_count; i++) {
        const struct fpga_port *port = &scan.ports[i];

        /* The reason ends with the advice that has just been followed. */
        if (port->needs_reset)
            return error_set(err, "port %s is no better for it: %.*s; power-cycle the node",
                             port->id, (int)strcspn(port->reason, ";"), port->reason);
        if (!port->healthy)
            return error_set(err, "port %s came back unhealthy: %s", port->id, port->reason);
    }
    return 0;
}

int fpga_reset(const char *root, const char *card_id, struct error *err)
{
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };
    /* The kernel gives out the lowest free names, so two cards that are away could swap theirs. */
    AUTO_CLOSE int turn = take_turn(root, err);

    if (turn < 0 || scan_card(root, card_id, &scan, err) < 0)
        return -1;

    const struct fpga_card *card = fpga_scan_find_card(&scan, card_id);
    const struct reset_request request = {
        .driver = card ? card->driver : find_driver_of_unbound(root, card_id),
        .root = root,
        .card_id = card_id,
        .card = card,
        .ports = scan.ports,
        .port_count = scan.port_count,
    };

    if (!request.driver)
        return error_set_code(err, ENODEV, "there is no such card");
    if (request.driver->reset(&request, err) < 0 || set_up_again(&request, err) < 0)
        return -1;
    return check_result(&request, err);
}
