/* Builds the tree from sysfs, or completes a file's, in the way that NCCL does. */
#include "pci.h"
#include "xgmi.h"

#include <kubefpga/base/sysfs.h>
#include <kubefpga/base/text.h>

#define PCI_DEVICES "sys/bus/pci/devices"

struct discovery {
    const char *root;
    struct element *system;
};

/* What a file says stands. */
static void fill(struct element *element, const char *attribute, const char *text)
{
    if (text[0] && !element_text(element, attribute)[0])
        element_set(element, attribute, text);
}

/* A link is as fast and as wide as the lesser of its two ends. */
static void fill_link(struct element *pci, const char *attribute, const char *function)
{
    AUTO_FREE char *own_file = xasprintf("max_%s", attribute);
    AUTO_FREE char *port_file = xasprintf("../max_%s", attribute);
    struct attribute own;
    struct attribute port;

    sysfs_read(function, own_file, &own);
    sysfs_read(function, port_file, &port);

    double port_value = strtod(port.text, NULL);
    bool port_is_less = port_value > 0 && port_value < strtod(own.text, NULL);

    fill(pci, attribute, port_is_less ? port.text : own.text);
}

static bool add_interfaces(struct element *pci, const char *function, const char *pattern)
{
    AUTO_GLOB glob_t interfaces = sysfs_glob(function, pattern);
    struct element *nic = interfaces.gl_pathc > 0 ? element_add(pci, TAG_NIC) : NULL;

    for (size_t i = 0; i < interfaces.gl_pathc; i++)
        element_set(element_add(nic, TAG_NET), "name", basename(interfaces.gl_pathv[i]));
    return nic != NULL;
}

/* By its RDMA devices if it has any, as NCCL names it. virtio has a folder in between. */
static void name_nic(struct element *pci, const char *function)
{
    if (!add_interfaces(pci, function, "infiniband/*") && !add_interfaces(pci, function, "net/*"))
        add_interfaces(pci, function, "virtio*/net/*");
}

static void describe(struct element *pci, const char *function)
{
    static const char *const ids[] = { "class", "vendor", "device", "subsystem_vendor",
                                       "subsystem_device" };

    for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
        struct attribute id;

        sysfs_read(function, ids[i], &id);
        fill(pci, ids[i], id.text);
    }
    fill_link(pci, "link_speed", function);
    fill_link(pci, "link_width", function);

    /* The folders of the DFL driver and of Intel's older one. */
    bool has_fpga_driver = sysfs_exists(function, "fpga_region") || sysfs_exists(function, "fpga");

    if (has_fpga_driver && pci_kind(pci) != TOPOLOGY_FPGA)
        element_set(pci, PCI_FPGA_ATTRIBUTE, "1");
    if (pci_kind(pci) == TOPOLOGY_NIC && !element_child(pci, TAG_NIC))
        name_nic(pci, function);
}

static struct element *ensure_cpu(struct element *system, int numa_node)
{
    struct element *cpu = system->first_child;

    while (cpu && element_number(cpu, "numaid", -1) != numa_node)
        cpu = cpu->next_sibling;
    if (!cpu) {
        cpu = element_add(system, TAG_CPU);
        element_set_number(cpu, "numaid", numa_node);
    }
    return cpu;
}

/* Cuts the last component off a path, and says whether what remains is a PCI function. */
static bool climb(char *path)
{
    char *slash = strrchr(path, '/');
    struct bus_id unused;

    if (!slash)
        return false;
    *slash = '\0';
    return pci_parse_bus_id(basename(path), &unused);
}

/*
 * Adds a function and the switches above it. Two steps up lead through a downstream port to its
 * switch's upstream port; a root port is followed by no function, and so by the NUMA node.
 */
static struct element *ensure_pci(struct element *system, const char *function, int numa_below)
{
    struct element *pci = element_find_pci(system, basename(function));

    if (pci)
        return pci;

    AUTO_FREE char *above = xstrdup(function);
    int own_numa_node = sysfs_read_index(function, "numa_node");
    int numa_node = own_numa_node >= 0 ? own_numa_node : numa_below;
    bool has_port = climb(above);
    bool has_switch = has_port && climb(above);
    struct element *parent =
        has_switch ? ensure_pci(system, above, numa_node) : ensure_cpu(system, numa_node);

    pci = element_add(parent, TAG_PCI);
    element_set(pci, "busid", basename(function));
    describe(pci, function);
    return pci;
}

/* A NIC's virtual functions are where the NIC is, and there may be hundreds. */
static bool is_of_interest(const char *function)
{
    AUTO(element_free) struct element *probe = element_add(NULL, TAG_PCI);

    describe(probe, function);

    enum topology_kind kind = pci_kind(probe);

    return kind == TOPOLOGY_FPGA || (kind != TOPOLOGY_OTHER && !sysfs_exists(function, "physfn"));
}

static void add_function(const struct discovery *discovery, const char *link)
{
    AUTO_FREE char *function = realpath(link, NULL);
    struct element *listed = element_find_pci(discovery->system, basename(link));
    struct bus_id unused;

    if (!function || !pci_parse_bus_id(basename(function), &unused))
        return;
    if (listed)
        describe(listed, function);
    else if (is_of_interest(function))
        ensure_pci(discovery->system, function, -1);
}

static void fill_affinities(const struct discovery *discovery)
{
    for (struct element *cpu = discovery->system->first_child; cpu; cpu = cpu->next_sibling) {
        AUTO_FREE char *file =
            xasprintf("sys/devices/system/node/node%d/cpumap", element_number(cpu, "numaid", -1));
        struct attribute mask;

        sysfs_read(discovery->root, file, &mask);
        fill(cpu, "affinity", mask.text);
    }
}

static bool has_amd_gpu(const struct element *system)
{
    for (const struct element *element = system; element; element = element_next(element)) {
        if (element_number(element, "vendor", -1) == PCI_VENDOR_AMD &&
            pci_kind(element) == TOPOLOGY_GPU)
            return true;
    }
    return false;
}

struct topology *topology_discover(const char *root, const struct topology *skeleton,
                                   struct error *err)
{
    AUTO_GLOB glob_t functions = sysfs_glob(root, PCI_DEVICES "/*");
    struct element *system =
        skeleton ? element_copy(NULL, skeleton->system) : element_add(NULL, TAG_SYSTEM);
    const struct discovery discovery = { root, system };

    for (size_t i = 0; i < functions.gl_pathc; i++)
        add_function(&discovery, functions.gl_pathv[i]);
    fill_affinities(&discovery);
    xgmi_discover(root, system);
    if (!skeleton)
        element_set_number(system, "version", has_amd_gpu(system) ? TOPOLOGY_RCCL : TOPOLOGY_NCCL);
    return topology_from_tree(system, err);
}
