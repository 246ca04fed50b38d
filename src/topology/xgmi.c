#include "xgmi.h"

#include "pci.h"

#include <kubefpga/base/sysfs.h>
#include <kubefpga/base/text.h>

#define KFD_NODES "sys/class/kfd/kfd/topology/nodes"

enum {
    LINK_TYPE_XGMI = 11,
};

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

void xgmi_discover(const char *root, struct element *system)
{
    AUTO_FREE char *nodes = xasprintf("%s/" KFD_NODES, root);
    AUTO_GLOB glob_t found = sysfs_glob(nodes, "*");

    for (size_t i = 0; i < found.gl_pathc; i++)
        add_links(nodes, found.gl_pathv[i], system);
}
