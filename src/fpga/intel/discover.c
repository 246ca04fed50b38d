/*
 * Finds ports, and reads their state, from sysfs alone.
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

/* Every read from a PCIe device that has stopped answering gives all ones. */
#define DEAD_ID "ffffffffffffffffffffffffffffffff"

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

bool intel_port_is_gone(const struct fpga_port *port)
{
    return access(port->class_path, F_OK) < 0 || access(port->sysfs_path, F_OK) < 0;
}

char *intel_reset_advice(const struct fpga_port *port)
{
    return xasprintf("reset the card by writing %s to unbind and then to bind in "
                     "/sys/bus/pci/drivers/%s, or power-cycle the node",
                     port->card.id[0] ? port->card.id : port->pci_address,
                     variant_of(port->driver)->pci_driver);
}

static int check_alive(const struct fpga_port *port, const char *what, const char *id,
                       struct error *err)
{
    if (!text_equal(id, DEAD_ID))
        return 0;

    AUTO_FREE char *advice = port->driver->reset_advice(port);

    return error_set_code(err, ENODEV, "the %s reads as all f, so the card does not answer; %s",
                          what, advice);
}

static int accept_afu_id(const struct fpga_port *port, const char *text,
                         char afu_id[BITSTREAM_ID_SIZE], struct error *err)
{
    if (bitstream_id_parse(text, afu_id, err) < 0)
        return error_wrap(err, "the AFU ID is unreadable");
    return check_alive(port, "AFU ID", afu_id, err);
}

int intel_read_afu_id_file(const struct fpga_port *port, struct attribute *value)
{
    return sysfs_read(port->sysfs_path, "afu_id", value);
}

int intel_identify(const struct fpga_port *port, char afu_id[BITSTREAM_ID_SIZE], struct error *err)
{
    struct attribute value;

    afu_id[0] = '\0';
    if (intel_port_is_gone(port))
        return error_set_code(err, ENODEV, "the port is gone from sysfs");
    if (variant_of(port->driver)->read_afu_id(port, &value) == 0)
        return accept_afu_id(port, value.text, afu_id, err);
    if (errno == EBUSY)
        return error_set_code(err, EBUSY,
                              "the port is being loaded, or was disabled by a failed "
                              "load");
    if (errno == ENOENT)
        return error_set_code(err, ENOENT,
                              "the port has no AFU ID: the card's image gives it no "
                              "afu_id file");
    return error_set_errno(err, "the AFU ID is unreadable");
}

int intel_read_fme_interface(const struct fpga_card *fme, char interface_id[BITSTREAM_ID_SIZE],
                             struct error *err)
{
    const char *pattern = variant_of(fme->driver)->layout->interface_id_pattern;
    /* DFL has a file for each port, and they all say the same. */
    AUTO_GLOB glob_t files = sysfs_glob(fme->sysfs_path, pattern);
    struct attribute value;

    interface_id[0] = '\0';
    if (files.gl_pathc == 0)
        return error_set(err,
                         "%s shows no interface ID: the card's image or its driver lacks "
                         "partial reconfiguration",
                         fme->name);

    AUTO_FREE char *directory = sysfs_parent(files.gl_pathv[0]);

    if (sysfs_read(directory, basename(files.gl_pathv[0]), &value) < 0)
        return error_set_errno(err, "the interface ID is unreadable");
    if (bitstream_id_parse(value.text, interface_id, err) < 0)
        return error_wrap(err, "the interface ID is unreadable");
    return 0;
}

int intel_read_interface(const struct fpga_port *port, char interface_id[BITSTREAM_ID_SIZE],
                         struct error *err)
{
    if (!port->card.name[0])
        return error_set(err, "the port has no FME (management engine) on this machine, so its "
                              "interface ID is unknown and it cannot be loaded");
    if (intel_read_fme_interface(&port->card, interface_id, err) < 0)
        return -1;
    return check_alive(port, "interface ID", interface_id, err);
}

/* What the FPGA manager says of the card's current or last load; "" where there is none. */
static struct attribute read_manager_state(const struct fpga_port *port)
{
    const char *pattern = variant_of(port->driver)->layout->manager_pattern;
    struct attribute state = { 0 };

    if (!pattern || !port->card.name[0])
        return state;

    AUTO_GLOB glob_t managers = sysfs_glob(port->card.sysfs_path, pattern);

    if (managers.gl_pathc == 0 || sysfs_read(managers.gl_pathv[0], "state", &state) < 0)
        state.text[0] = '\0';
    return state;
}

/* The state stays at "write error" or the like until the card's next load. */
static bool last_load_failed(const struct fpga_port *port)
{
    return text_ends_with(read_manager_state(port).text, "error");
}

/* A load disables only the physical function's port, so a virtual function's gives no EBUSY. */
static bool is_loading_behind_virtual_function(const struct fpga_port *port)
{
    if (text_equal(port->pci_address, port->card.id))
        return false;

    struct attribute state = read_manager_state(port);
    return text_starts_with(state.text, "write") && !text_ends_with(state.text, "error");
}

static int read_ids(struct fpga_port *port, struct error *why)
{
    struct error afu_problem = { 0 };
    int afu_result = is_loading_behind_virtual_function(port)
                         ? error_set_code(&afu_problem, EBUSY, "the card is being loaded")
                         : intel_identify(port, port->afu_id, &afu_problem);

    port->busy = afu_result < 0 && afu_problem.code == EBUSY;
    if (intel_read_interface(port, port->interface_id, why) < 0)
        return -1;
    if (port->number < 0)
        return error_set(why, "the port's number is unreadable: see %s/id", port->name);
    if (port->busy && last_load_failed(port)) {
        AUTO_FREE char *advice = port->driver->reset_advice(port);

        return error_set(why, "a failed load left the port disabled; %s", advice);
    }
    *why = afu_problem;
    return port->busy ? 0 : afu_result;
}

static void add_register(struct fpga_port *port, const char *name, const char *directory,
                         const char *file)
{
    uint64_t bits = 0;
    bool known = directory && sysfs_read_bits(directory, file, &bits) == 0;

    port->errors[port->error_count++] = (struct fpga_register){ name, known, known ? bits : 0 };
}

static void read_port_state(struct fpga_port *port)
{
    struct error why = { 0 };
    uint64_t power_state = 0;

    port->healthy = read_ids(port, &why) == 0;
    TEXT_COPY(port->reason, why.text);
    port->throttled =
        sysfs_read_bits(port->sysfs_path, "power_state", &power_state) == 0 && power_state != 0;
    add_register(port, "port", port->sysfs_path, "errors/errors");
}

/* What its FME knows of the whole card. */
static void read_card_state(struct fpga_port *port, bool card_is_loading)
{
    const struct layout *layout = variant_of(port->driver)->layout;
    /* The kernel locks the FME for a whole load, and reading its errors would wait for that. */
    const char *fme = card_is_loading ? NULL : port->card.sysfs_path;

    port->memory = intel_read_memory(port);
    if (!port->card.name[0])
        return;
    layout->read_sensors(port->card.sysfs_path, port);
    add_register(port, "fme", fme, layout->fme_errors);
    add_register(port, "pcie0", fme, "errors/pcie0_errors");
    add_register(port, "pcie1", fme, "errors/pcie1_errors");
    add_register(port, "nonfatal", fme, "errors/nonfatal_errors");
    add_register(port, "catfatal", fme, "errors/catfatal_errors");
}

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

static struct fpga_port describe_port(const struct container *container, const char *path,
                                      size_t position, const struct fpga_card *fme)
{
    struct fpga_port port = {
        .driver = container->driver,
        .number = sysfs_read_index(path, "id"),
        .iommu = driver_read_iommu(container->driver, container->function_path),
        .numa_node = sysfs_read_index(container->function_path, "numa_node"),
        .card = *fme,
    };

    TEXT_COPY(port.pci_address, basename(container->function_path));
    TEXT_COPY(port.name, basename(path));

    if (TEXT_COPY(port.sysfs_path, path) && TEXT_COPY(port.class_path, container->class_path) &&
        set_node_path(port.node_path, container->root, port.name))
        read_port_state(&port);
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
        scan->ports = xreallocarray(scan->ports, scan->port_count + 1, sizeof *scan->ports);
        scan->ports[scan->port_count++] = describe_port(container, ports.gl_pathv[i], i, &fme);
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

static bool card_is_loading(const struct fpga_scan *scan, const struct fpga_card *fme)
{
    for (size_t i = 0; i < scan->port_count; i++) {
        const struct fpga_port *port = &scan->ports[i];

        if (port->busy && port->healthy && text_equal(port->card.id, fme->id))
            return true;
    }
    return false;
}

int intel_scan(const struct fpga_driver *driver, const char *root, struct fpga_scan *scan,
               struct error *err)
{
    const char *class_name = variant_of(driver)->layout->class_name;
    AUTO_FREE char *class_path = xasprintf("%s/sys/class/%s", root, class_name);
    size_t first = scan->port_count;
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
    for (size_t i = first; i < scan->port_count; i++)
        read_card_state(&scan->ports[i], card_is_loading(scan, &scan->ports[i].card));
    return 0;
}
