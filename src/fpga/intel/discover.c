/*
 * Finds cards and their ports, from sysfs alone.
 *
 * Both drivers link a container for each PCI function from a folder of sys/class:
 *
 *     <PCI function>/<class>/<container>/{<FME>, <port>...}
 *
 * A container may hold neither. A virtual function's holds a port alone.
 */
#include "family.h"

#include <kubefpga/base/text.h>

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum {
    DEAD_PORT_NUMBER = 3 /* the field has two bits */
};

struct container {
    const char *root;
    const char *class_path;
    const char *path;
    const char *function_path;
    const struct fpga_driver *driver;
};

static bool set_node_path(char node_path[FPGA_PATH_SIZE], const char *root, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/dev/%s", root, name);

    return text_copy(node_path, FPGA_PATH_SIZE, path);
}

/* Leaves `fme` as it is where the PCI function has none. */
static bool find_fme(const struct container *container, const char *function_path,
                     struct fpga_card *fme)
{
    const struct layout *layout = variant_of(container->driver)->layout;
    AUTO_FREE char *pattern = xasprintf("%s/*/%s", layout->class_name, layout->fme_pattern);
    AUTO_GLOB glob_t found = sysfs_glob(function_path, pattern);

    if (found.gl_pathc == 0)
        return false;
    fme->driver = container->driver;
    TEXT_COPY(fme->id, basename(function_path));
    TEXT_COPY(fme->name, basename(found.gl_pathv[0]));
    TEXT_COPY(fme->sysfs_path, found.gl_pathv[0]);
    set_node_path(fme->node_path, container->root, fme->name);
    return true;
}

static void find_physical_fme(const struct container *container, struct fpga_card *fme)
{
    AUTO_FREE char *link = xasprintf("%s/physfn", container->function_path);
    AUTO_FREE char *physical_function = realpath(link, NULL);

    if (physical_function)
        find_fme(container, physical_function, fme);
}

/* Where the kernel cannot tell, ports are numbered in the order in which it found them. */
static int read_port_number(const glob_t *ports, size_t position, const struct fpga_card *fme)
{
    const char *path = ports->gl_pathv[position];
    bool all_are_here = sysfs_read_index(fme->sysfs_path, "ports_num") == (int)ports->gl_pathc;

    return all_are_here && !intel_is_driven(path) ? (int)position : sysfs_read_index(path, "id");
}

static struct fpga_port describe_port(const struct container *container, const glob_t *ports,
                                      size_t position, const struct fpga_card *fme)
{
    const char *path = ports->gl_pathv[position];
    struct fpga_port port = {
        .driver = container->driver,
        .number = read_port_number(ports, position, fme),
        .iommu = driver_read_iommu(container->driver, container->function_path),
        .numa_node = sysfs_read_index(container->function_path, "numa_node"),
        .card = *fme,
    };

    TEXT_COPY(port.pci_address, basename(container->function_path));
    TEXT_COPY(port.name, basename(path));

    if (TEXT_COPY(port.sysfs_path, path) && TEXT_COPY(port.class_path, container->class_path) &&
        set_node_path(port.node_path, container->root, port.name))
        intel_read_state(container->root, &port);
    else
        TEXT_COPY(port.reason, "the port's path is too long; use a shorter root");

    /* The number is a register, which on a dead card is all ones too. Its ID must not change. */
    if (text_equal(port.afu_id, DEAD_ID) && port.number == DEAD_PORT_NUMBER)
        port.number = (int)position;

    /* Without its number a port gets an ID that no other port can have. */
    AUTO_FREE char *id = port.number >= 0 ? xasprintf("%s-%d", port.pci_address, port.number)
                                          : xasprintf("%s-%s", port.pci_address, port.name);

    TEXT_COPY(port.id, id);
    return port;
}

static void add_container(const struct container *container, struct fpga_scan *scan)
{
    const struct layout *layout = variant_of(container->driver)->layout;
    AUTO_GLOB glob_t ports = sysfs_glob(container->path, layout->port_pattern);
    struct fpga_card fme = { 0 };

    if (find_fme(container, container->function_path, &fme)) {
        scan->cards = xreallocarray(scan->cards, scan->card_count + 1, sizeof fme);
        scan->cards[scan->card_count++] = fme;
    } else {
        find_physical_fme(container, &fme);
    }
    for (size_t i = 0; i < ports.gl_pathc; i++) {
        struct fpga_port port = describe_port(container, &ports, i, &fme);

        /* What was read of a port that was just going away, its number too, means nothing. */
        if (access(ports.gl_pathv[i], F_OK) < 0)
            continue;
        scan->ports = xreallocarray(scan->ports, scan->port_count + 1, sizeof port);
        scan->ports[scan->port_count++] = port;
    }
}

static void follow_class_link(const char *root, const char *link, const struct fpga_driver *driver,
                              struct fpga_scan *scan)
{
    /* The resolved path holds the PCI address, so it cannot come to mean another card. */
    AUTO_FREE char *path = realpath(link, NULL);

    if (!path || sysfs_exists(path, EMULATED_CONTROLS) != driver->emulated)
        return;

    AUTO_FREE char *class_folder = sysfs_parent(path);
    AUTO_FREE char *function_path = sysfs_parent(class_folder);
    struct container container = {
        .root = root,
        .class_path = link,
        .path = path,
        .function_path = function_path,
        .driver = driver,
    };

    add_container(&container, scan);
}

/* A released port leaves sysfs, until a virtual function under the same driver shows it. */
static void note_released_ports(const struct fpga_scan *scan, struct fpga_card *fme)
{
    int total = sysfs_read_index(fme->sysfs_path, "ports_num");
    bool is_listed[INTEL_MAX_PORTS] = { false };
    int first_released = 0;
    int released = total;

    for (size_t i = 0; i < scan->port_count; i++) {
        const struct fpga_port *port = &scan->ports[i];

        if (!text_equal(port->card.id, fme->id))
            continue;
        released--;
        if (port->number >= 0 && port->number < INTEL_MAX_PORTS)
            is_listed[port->number] = true;
    }
    /* A dead card's count is all ones. */
    if (released <= 0 || total > INTEL_MAX_PORTS)
        return;
    while (is_listed[first_released])
        first_released++;
    snprintf(fme->notice, sizeof fme->notice,
             "%d of %d port(s) released for SR-IOV; they show again under virtual functions "
             "(sriov_numvfs) that have the card's driver, or after `kubefpga fpga_tool -d %s -p %d "
             "assign`",
             released, total, fme->name, first_released);
}

int intel_scan(const struct fpga_driver *driver, const char *root, struct fpga_scan *scan,
               struct error *err)
{
    const char *class_name = variant_of(driver)->layout->class_name;
    AUTO_FREE char *class_path = xasprintf("%s/sys/class/%s", root, class_name);
    size_t first = scan->card_count;
    DIR *class = opendir(class_path);

    if (!class)
        return errno == ENOENT ? 0 : error_set_errno(err, "list %s", class_path);
    /* cppcheck-suppress readdirCalled ; it is safe on a stream that one thread owns */
    for (const struct dirent *entry = readdir(class); entry; entry = readdir(class)) {
        AUTO_FREE char *link = xasprintf("%s/%s", class_path, entry->d_name);

        if (entry->d_name[0] != '.')
            follow_class_link(root, link, driver, scan);
    }
    closedir(class);
    for (size_t i = first; i < scan->card_count; i++)
        note_released_ports(scan, &scan->cards[i]);
    return 0;
}
