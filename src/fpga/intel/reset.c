/*
 * Resets a card by binding it to its driver again.
 *
 * The kernel lets a card be unbound while its devices are open, and crashes when they are closed.
 * An exclusive open proves that nobody has a device, in any namespace, but is itself such an open.
 * So each device is first held, and then put out of everyone's reach before it is let go:
 *
 * - A port is released, as for SR-IOV. The kernel does that only if nobody has it open.
 * - The FME loses its own driver, which unlike a port it survives while it is open.
 * - A port that the FME cannot release, as behind a virtual function, is put behind a gate.
 * - A VFIO group takes one opener at a time, and can be held throughout.
 *
 * The groups come first, since closing or binding a port resets what a job may be using through
 * one of them. They are all of the card's, so that a mistake about its region does no harm.
 */
#include "../gate.h"
#include "../pci.h"
#include "sriov.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

enum {
    /* For a process that slipped in while a device changed hands, to go away again. */
    INTRUDER_PATIENCE_MS = 5000,
    INTRUDER_POLL_NS = 2 * 1000 * 1000,
};

struct reset {
    const struct reset_request *request;
    const struct variant *variant;

    int fme_fd;
    struct fpga_hold **holds; /* one for each port; NULL where it has no driver, and so no node */
    int *gates;               /* at most one for each port */
    size_t gate_count;
    struct held_groups groups;
    bool has_begun; /* the card is no longer as it was */
    struct sriov_setup sriov;
};

static void drop_gates(struct reset *reset)
{
    while (reset->gate_count > 0)
        close(reset->gates[--reset->gate_count]);
}

static void reset_release(struct reset *reset)
{
    for (size_t i = 0; i < reset->request->port_count; i++)
        fpga_release(reset->holds[i]);
    memory_close_cleanup(&reset->fme_fd);
    drop_gates(reset);
    vfio_release_groups(&reset->groups);
    free(reset->holds);
    free(reset->gates);
    free(reset->sriov.bound);
}

static int open_exclusively(const char *node_path)
{
    return open(node_path, O_RDWR | O_EXCL | O_CLOEXEC);
}

static bool wait_for_intruder(int64_t deadline_ms)
{
    nanosleep(&(struct timespec){ .tv_nsec = INTRUDER_POLL_NS }, NULL);
    return clock_monotonic_ms() < deadline_ms;
}

/* Holding. */

static int hold_devices(struct reset *reset, struct error *err)
{
    const struct reset_request *request = reset->request;

    for (size_t i = 0; i < request->port_count; i++) {
        struct fpga_port without_groups = request->ports[i];

        if (!intel_is_driven(without_groups.sysfs_path))
            continue;
        without_groups.hides_function = false;
        reset->holds[i] = fpga_hold(&without_groups, err);
        if (!reset->holds[i])
            return -1;
    }
    /* After the ports, since opening the FME waits for any load to end. */
    if (intel_is_driven(request->card->sysfs_path)) {
        reset->fme_fd = open_exclusively(request->card->node_path);
        if (reset->fme_fd < 0)
            return driver_explain_open_failure(request->card->node_path, err);
    }
    return 0;
}

/* Putting out of reach. */

/* The FME finds a port by a register, which tells nothing on a dead card. */
static bool can_release(const struct reset *reset, const struct fpga_port *port)
{
    return reset->fme_fd >= 0 && port->number >= 0 && !intel_is_behind_virtual_function(port) &&
           !text_equal(port->afu_id, DEAD_ID);
}

static int gate_ports(struct reset *reset, struct error *err)
{
    for (size_t i = 0; i < reset->request->port_count; i++) {
        const struct fpga_port *port = &reset->request->ports[i];

        if (!reset->holds[i] || can_release(reset, port))
            continue;

        int gate = gate_shut(reset->request->root, reset->holds[i]->fds[0], err);

        if (gate < 0)
            return error_wrap(err, "keep processes from opening %s", port->name);
        reset->gates[reset->gate_count++] = gate;
        fpga_release(STEAL(reset->holds[i]));
    }
    return 0;
}

static int release_ports(struct reset *reset, struct error *err)
{
    int64_t deadline_ms = clock_monotonic_ms() + INTRUDER_PATIENCE_MS;

    for (size_t i = 0; i < reset->request->port_count; i++) {
        const struct fpga_port *port = &reset->request->ports[i];

        if (!reset->holds[i])
            continue;
        fpga_release(STEAL(reset->holds[i]));
        while (reset->variant->release_port(reset->fme_fd, port->number) < 0) {
            if (errno != EBUSY)
                return error_set_errno(err, "take %s away from processes", port->name);
            if (!wait_for_intruder(deadline_ms)) {
                errno = EBUSY;
                return driver_explain_open_failure(port->node_path, err);
            }
        }
        reset->has_begun = true;
    }
    return 0;
}

/* A device without a driver lingers for those who have it open. It is gone once nobody has. */
static int retire_fme(struct reset *reset, struct error *err)
{
    const struct fpga_card *fme = reset->request->card;
    int64_t deadline_ms = clock_monotonic_ms() + INTRUDER_PATIENCE_MS;

    if (reset->fme_fd >= 0) {
        if (sysfs_write(fme->sysfs_path, "driver/unbind", fme->name) < 0)
            return error_set_errno(err, "unbind %s from its driver", fme->name);
        reset->has_begun = true;
        close(STEAL_FD(reset->fme_fd));
    }
    do {
        AUTO_CLOSE int fd = open_exclusively(fme->node_path);

        if (fd < 0 && errno == ENXIO)
            return 0;
        if (fd < 0 && errno != EBUSY)
            return driver_explain_open_failure(fme->node_path, err);
    } while (wait_for_intruder(deadline_ms));
    errno = EBUSY;
    return driver_explain_open_failure(fme->node_path, err);
}

/* Binding again. */

static int bind_card(const struct reset *reset, struct error *err)
{
    const struct reset_request *request = reset->request;

    if (pci_bind(request->root, request->card_id, reset->variant->pci_driver, err) < 0)
        return error_wrap(err, "the card did not come back, so power-cycle the node");
    return 0;
}

static int bind_again(struct reset *reset, struct error *err)
{
    const struct reset_request *request = reset->request;

    reset->has_begun = true;
    if (sriov_unbind(request, &reset->sriov, err) < 0 ||
        pci_unbind(request->root, request->card_id, err) < 0)
        return -1;
    drop_gates(reset);
    if (bind_card(reset, err) < 0)
        return -1;
    vfio_release_groups(&reset->groups);
    if (sriov_restore(request, &reset->sriov, err) < 0)
        return error_wrap(err, "set up the card's virtual functions again");
    return 0;
}

int intel_reset(const struct reset_request *request, struct error *err)
{
    __attribute__((cleanup(reset_release))) struct reset reset = {
        .request = request,
        .variant = variant_of(request->driver),
        .fme_fd = -1,
        .holds = xcalloc(request->port_count + 1, sizeof(struct fpga_hold *)),
        .gates = xcalloc(request->port_count + 1, sizeof(int)),
    };

    /* Once a port is released, only binding brings it back. */
    if (pci_check_may_bind(request->root, reset.variant->pci_driver, err) < 0)
        return -1;
    if (vfio_hold_card(&kernel_vfio, request->root, request->card_id, &reset.groups, err) < 0)
        return -1;
    if (!request->card)
        return bind_card(&reset, err);
    reset.sriov = sriov_note(request);
    if (hold_devices(&reset, err) == 0 && gate_ports(&reset, err) == 0 &&
        release_ports(&reset, err) == 0 && retire_fme(&reset, err) == 0 &&
        bind_again(&reset, err) == 0)
        return 0;
    if (!reset.has_begun)
        return -1;
    err->code = 0;
    return error_wrap(err, "it stopped half way, and the next reset goes on from there");
}

bool intel_can_bind(const struct fpga_driver *driver, const char *function_path)
{
    AUTO_FREE char *pci_driver = xasprintf("../drivers/%s", variant_of(driver)->pci_driver);
    AUTO_FREE char *devices = sysfs_parent(function_path);
    struct attribute vendor;
    struct attribute class;

    sysfs_read(function_path, "vendor", &vendor);
    sysfs_read(function_path, "class", &class);
    return text_equal(vendor.text, "0x8086") && text_starts_with(class.text, "0x1200") &&
           !sysfs_exists(function_path, "driver") && !sysfs_exists(function_path, "physfn") &&
           sysfs_exists(devices, pci_driver);
}
