/*
 * Finds Alveo cards among the PCI functions, from sysfs alone. One that xocl does not drive is
 * known by its PCI IDs, and listed with what it lacks.
 */
#include "../pci.h"
#include "xocl.h"

#include <kubefpga/base/text.h>

#include <stdio.h>

#define BUS "/sys/bus/pci/devices"

/* Of PCI device IDs. Designs of one's own keep Vivado's, which are outside these ranges. */
#define SHELL_DEVICES "^0x5[01]..$"
#define FACTORY_DEVICES "^0xd0..$"
#define V80_DEVICE "0x50b4" /* which has another driver */

char *xocl_root_of(const struct fpga_port *port)
{
    size_t below_root = strlen(BUS "/") + strlen(port->pci_address);

    return xstrndup(port->class_path, strlen(port->class_path) - below_root);
}

/* Another function of the same card. The caller frees it. */
static char *sibling(const char *link, char number)
{
    char *other = xstrdup(link);

    other[strlen(other) - 1] = number;
    return other;
}

static bool has_factory_image(const char *management)
{
    struct attribute device;

    sysfs_read(management, "device", &device);
    return sysfs_read_index(management, "mfg") == 1 || text_matches(device.text, FACTORY_DEVICES);
}

static bool is_alveo(const char *link)
{
    struct attribute vendor;
    struct attribute class;
    struct attribute device;

    if (sysfs_read(link, "vendor", &vendor) < 0 || !text_equal(vendor.text, "0x10ee"))
        return false;
    sysfs_read(link, "class", &class);
    sysfs_read(link, "device", &device);
    return has_factory_image(link) ||
           (text_starts_with(class.text, "0x1200") && text_matches(device.text, SHELL_DEVICES) &&
            !text_equal(device.text, V80_DEVICE));
}

/* As one that is passed on to a virtual machine. */
static bool has_foreign_driver(const char *link)
{
    const struct pci_name driver = pci_driver_of(link);

    return !TEXT_IS_ONE_OF(driver.text, "", "xocl", "xclmgmt");
}

/* The number in the names of a function's nodes. */
static unsigned instance_of(const char *address)
{
    char *next = NULL;
    unsigned long domain = strtoul(address, &next, 16);
    unsigned long bus = strtoul(next + (*next != '\0'), &next, 16);
    unsigned long device = strtoul(next + (*next != '\0'), &next, 16);
    unsigned long function = strtoul(next + (*next != '\0'), &next, 16);

    return (unsigned)(domain << 16 | bus << 8 | device << 3 | function);
}

static bool name_nodes(const char *root, struct fpga_port *port)
{
    AUTO_GLOB glob_t render = sysfs_glob(port->sysfs_path, "drm/renderD*");
    AUTO_GLOB glob_t qdma = sysfs_glob(port->sysfs_path, "dma.qdma.u.*");

    if (qdma.gl_pathc > 0)
        snprintf(port->dma_node_name, sizeof port->dma_node_name, "dma.qdma.u%u.0",
                 instance_of(port->pci_address));
    if (render.gl_pathc == 0)
        return true;
    TEXT_COPY(port->name, basename(render.gl_pathv[0]));

    AUTO_FREE char *node_path = xasprintf("%s/dev/dri/%s", root, port->name);

    return TEXT_COPY(port->node_path, node_path);
}

static void read_port(const char *root, const char *link, struct fpga_port *port)
{
    AUTO_FREE char *management = sibling(link, '0');

    if (has_factory_image(management))
        snprintf(port->reason, sizeof port->reason,
                 "the card has its factory image and no shell; install its platform's packages, "
                 "run `xbmgmt program --base --device %.16s`, and power-cycle the node",
                 basename(management));
    else if (!sysfs_exists(link, "user_pf"))
        TEXT_COPY(port->reason, "the card has no driver; install XRT, which builds one for the "
                                "running kernel, and run `modprobe -a xclmgmt xocl`");
    else
        xocl_read_state(root, port);
}

static void add_port(const struct fpga_driver *driver, const char *root, const char *link,
                     struct fpga_scan *scan)
{
    AUTO_FREE char *function = realpath(link, NULL);

    if (!function || sysfs_exists(function, XOCL_EMULATED) != driver->emulated)
        return;

    AUTO_FREE char *id = xasprintf("%s-0", basename(link));
    struct fpga_port port = {
        .driver = driver,
        .card.driver = driver,
        .needs_claims = true,
        .holder_can_load = true,
        .clears_by_loading = true,
        .iommu = driver_read_iommu(driver, function),
        .memory = FPGA_MEMORY_UNCLEARABLE,
        .numa_node = sysfs_read_index(function, "numa_node"),
    };

    TEXT_COPY(port.id, id);
    TEXT_COPY(port.pci_address, basename(link));
    TEXT_COPY(port.card.id, port.pci_address);
    if (TEXT_COPY(port.sysfs_path, function) && TEXT_COPY(port.class_path, link) &&
        name_nodes(root, &port))
        read_port(root, link, &port);
    else
        TEXT_COPY(port.reason, "the port's path is too long; use a shorter root");

    scan->cards = xreallocarray(scan->cards, scan->card_count + 1, sizeof port.card);
    scan->cards[scan->card_count++] = port.card;
    scan->ports = xreallocarray(scan->ports, scan->port_count + 1, sizeof port);
    scan->ports[scan->port_count++] = port;
}

/* It goes by its user function where it has one, so that a driver does not change its ID. */
static void add_if_undriven(const struct fpga_driver *driver, const char *root, const char *first,
                            struct fpga_scan *scan)
{
    AUTO_FREE char *second = sibling(first, '1');

    if (is_alveo(first) && !sysfs_exists(second, "user_pf") && !has_foreign_driver(first) &&
        !has_foreign_driver(second))
        add_port(driver, root, sysfs_exists(second, "vendor") ? second : first, scan);
}

int xocl_scan(const struct fpga_driver *driver, const char *root, struct fpga_scan *scan,
              struct error *err)
{
    AUTO_FREE char *bus = xasprintf("%s" BUS, root);
    AUTO_GLOB glob_t links = sysfs_glob(bus, "*");

    (void)err;
    for (size_t i = 0; i < links.gl_pathc; i++) {
        const char *link = links.gl_pathv[i];

        if (sysfs_exists(link, "user_pf"))
            add_port(driver, root, link, scan);
        else if (text_ends_with(link, ".0"))
            add_if_undriven(driver, root, link, scan);
    }
    return 0;
}
