/* Builds the tree from sysfs, or completes a file's, in the way that NCCL does. */
#include "element.h"

#include <kubefpga/base/sysfs.h>
#include <kubefpga/base/text.h>

#include <errno.h>

#define PCI_DEVICES "sys/bus/pci/devices"
#define KFD_NODES "sys/class/kfd/kfd/topology/nodes"

enum {
    LINK_TYPE_XGMI = 11,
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

static bool has_match(const char *folder, const char *pattern)
{
    AUTO_GLOB glob_t found = sysfs_glob(folder, pattern);

    return found.gl_pathc > 0;
}

/* An OFS card and an Alveo have several PCI functions. The one with the port stands for them. */
static bool is_lesser_function(const char *function)
{
    const char *address = basename(function);
    int slot_length = (int)strlen(address) - 1;
    AUTO_FREE char *alveo = xasprintf("../%.*s?/user_pf", slot_length, address);
    AUTO_FREE char *fme = xasprintf("../%.*s0/fpga_region/*/dfl-fme.*", slot_length, address);

    if (sysfs_exists(function, "mgmt_pf"))
        return has_match(function, alveo);
    return !has_match(function, "fpga_region/*/dfl-[fp]*") &&
           (has_match(function, fme) || has_match(function, "physfn/fpga_region/*/dfl-port.*"));
}

/* A NIC's virtual functions are where the NIC is, and there may be hundreds. */
static bool is_of_interest(const char *function)
{
    AUTO(element_free) struct element *probe = element_add(NULL, TAG_PCI);

    describe(probe, function);

    enum topology_kind kind = pci_kind(probe);

    if (kind == TOPOLOGY_FPGA)
        return !is_lesser_function(function);
    return kind != TOPOLOGY_OTHER && !sysfs_exists(function, "physfn");
}

static void add_function(struct element *system, const char *link)
{
    AUTO_FREE char *function = realpath(link, NULL);
    struct element *listed = element_find_pci(system, basename(link));
    struct bus_id unused;

    if (!function || !pci_parse_bus_id(basename(function), &unused))
        return;
    if (listed)
        describe(listed, function);
    else if (is_of_interest(function))
        ensure_pci(system, function, -1);
}

static void fill_affinities(const char *root, struct element *system)
{
    for (struct element *cpu = system->first_child; cpu; cpu = cpu->next_sibling) {
        AUTO_FREE char *file =
            xasprintf("sys/devices/system/node/node%d/cpumap", element_number(cpu, "numaid", -1));
        struct attribute mask;

        sysfs_read(root, file, &mask);
        fill(cpu, "affinity", mask.text);
    }
}

/* A `properties` file has a name and a decimal number on each line. 0 where it is missing. */
static unsigned property(const char *properties, const char *name)
{
    size_t length = strlen(name);

    for (const char *line = properties; *line; line += *line == '\n') {
        if (text_starts_with(line, name) && line[length] == ' ')
            return (unsigned)strtoul(line + length, NULL, 10);
        line = strchrnul(line, '\n');
    }
    return 0;
}

/* The driver also lists routes through other GPUs. RCCL takes these weights for one hop. */
static bool is_direct_xgmi(const char *properties)
{
    unsigned weight = property(properties, "weight");

    return property(properties, "type") == LINK_TYPE_XGMI &&
           (weight == 13 || weight == 15 || weight == 41);
}

/* NULL for a node that is a CPU. */
static struct element *find_gpu(const struct element *system, const char *node)
{
    struct attribute properties;

    sysfs_read_lines(node, "properties", &properties);

    unsigned location = property(properties.text, "location_id");
    AUTO_FREE char *bus_id = xasprintf("%04x:%02x:%02x.%x", property(properties.text, "domain"),
                                       location >> 8, (location >> 3) & 0x1f, location & 7);
    struct element *pci = element_find_pci(system, bus_id);

    return pci && pci_kind(pci) == TOPOLOGY_GPU ? pci : NULL;
}

static void add_link(const char *nodes, const struct element *system, struct element *pci,
                     const char *properties)
{
    if (!is_direct_xgmi(properties))
        return;

    AUTO_FREE char *node = xasprintf("%s/%u", nodes, property(properties, "node_to"));
    const struct element *peer = find_gpu(system, node);
    unsigned of_one = property(properties, "min_bandwidth");
    unsigned of_all = property(properties, "max_bandwidth");

    if (!peer)
        return;

    struct element *gpu = element_child(pci, TAG_GPU) ?: element_add(pci, TAG_GPU);
    struct element *link = element_add(gpu, TAG_XGMI);

    element_set(link, "target", element_text(peer, "busid"));
    element_set_number(link, "count", of_one > 0 && of_all > of_one ? (int)(of_all / of_one) : 1);
    element_set(link, "tclass", element_text(peer, "class"));
}

static void add_links(const char *nodes, const char *node, struct element *system)
{
    AUTO_GLOB glob_t links = sysfs_glob(node, "io_links/*");
    struct element *pci = find_gpu(system, node);
    const struct element *gpu = pci ? element_child(pci, TAG_GPU) : NULL;

    if (!pci || (gpu && element_child(gpu, TAG_XGMI)))
        return;
    for (size_t i = 0; i < links.gl_pathc; i++) {
        struct attribute properties;

        sysfs_read_lines(links.gl_pathv[i], "properties", &properties);
        add_link(nodes, system, pci, properties.text);
    }
}

/* Gives each AMD GPU the direct links that its compute driver shows, unless it has some. */
static void add_xgmi_links(const char *root, struct element *system)
{
    AUTO_FREE char *nodes = xasprintf("%s/" KFD_NODES, root);
    AUTO_GLOB glob_t found = sysfs_glob(nodes, "*");

    for (size_t i = 0; i < found.gl_pathc; i++)
        add_links(nodes, found.gl_pathv[i], system);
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
    sysfs_take_shortage();

    AUTO_GLOB glob_t functions = sysfs_glob(root, PCI_DEVICES "/*");
    AUTO(element_free)
    struct element *system =
        skeleton ? element_copy(NULL, skeleton->system) : element_add(NULL, TAG_SYSTEM);

    for (size_t i = 0; i < functions.gl_pathc; i++)
        add_function(system, functions.gl_pathv[i]);
    fill_affinities(root, system);
    add_xgmi_links(root, system);
    errno = sysfs_take_shortage();
    if (errno) {
        error_set_errno(err, "read the PCI devices under %s", root);
        return NULL;
    }
    if (!skeleton)
        element_set_number(system, "version", has_amd_gpu(system) ? TOPOLOGY_RCCL : TOPOLOGY_NCCL);
    return topology_from_tree(STEAL(system), err);
}
