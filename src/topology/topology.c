/* Derives the devices, their places and their links from the tree. */
#include "element.h"

#include <kubefpga/base/text.h>

enum {
    CLASS_NVSWITCH = 0x068000,
    MAX_LINK_COUNT = 1000,
};

struct walk {
    struct topology *topology;
    const struct element *cpu;
    int last_group;
};

/* Gives the place a group of its own at this level and below. */
static struct topology_place descend(struct walk *walk, struct topology_place place,
                                     enum topology_path level)
{
    walk->last_group++;
    for (int i = (int)level; i >= 0; i--)
        place.groups[i] = walk->last_group;
    return place;
}

static void add_device(const struct walk *walk, struct topology_devices *list,
                       const struct element *element, struct topology_place place)
{
    const struct element *nic = element->tag == TAG_NIC ? element : element_child(element, TAG_NIC);
    const struct element *net = nic ? element_child(nic, TAG_NET) : NULL;

    list->items = xreallocarray(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] = (struct topology_device){
        .bus_id = element == nic ? "" : element_text(element, "busid"),
        .name = net ? element_text(net, "name") : "",
        .affinity = element_text(walk->cpu, "affinity"),
        .kind = element == nic ? TOPOLOGY_NIC : pci_kind(element),
        .numa_node = element_number(walk->cpu, "numaid", -1),
        .place = place,
    };
}

static void add_link(struct topology *topology, const char *from, const struct element *element)
{
    struct topology_link link = {
        .type = element->tag == TAG_XGMI ? TOPOLOGY_XGMI : TOPOLOGY_NVLINK,
        .from = from,
        .to = element_text(element, "target"),
        .count = element_number(element, "count", 1),
    };

    /* A virtual machine that sees no peer reports links from a GPU to itself. */
    if (!link.to[0] || text_equal(link.to, from) || link.count < 1 || link.count > MAX_LINK_COUNT)
        return;
    if (link.type == TOPOLOGY_NVLINK && element_number(element, "tclass", 0) == CLASS_NVSWITCH)
        link.type = TOPOLOGY_NVSWITCH;
    topology->links = xreallocarray(topology->links, topology->link_count + 1, sizeof link);
    topology->links[topology->link_count++] = link;
}

static void add_links(struct topology *topology, const struct element *pci)
{
    const struct element *gpu = element_child(pci, TAG_GPU);

    for (const struct element *link = gpu ? gpu->first_child : NULL; link;
         link = link->next_sibling) {
        if (link->tag == TAG_XGMI || link->tag == TAG_NVLINK)
            add_link(topology, element_text(pci, "busid"), link);
    }
}

static int add_pci_device(const struct walk *walk, const struct element *pci,
                          struct topology_place place, struct error *err)
{
    struct topology *topology = walk->topology;
    const struct topology_device *earlier = topology_find(topology, element_text(pci, "busid"));

    /* NCCL takes these for further ports of the first. */
    if (earlier && earlier->kind == TOPOLOGY_NIC && pci_kind(pci) == TOPOLOGY_NIC)
        return 0;
    if (earlier)
        return error_set(err, "device %s is listed twice", earlier->bus_id);
    if (topology->devices.count == TOPOLOGY_MAX_DEVICES)
        return error_set(err, "too many devices: the limit is %d", TOPOLOGY_MAX_DEVICES);
    add_device(walk, &topology->devices, pci, place);
    add_links(topology, pci);
    return 0;
}

static int walk_children(struct walk *walk, const struct element *parent,
                         struct topology_place above, struct error *err)
{
    for (const struct element *child = parent->first_child; child; child = child->next_sibling) {
        /* What hangs directly from a NUMA node shares no switch with anything. */
        struct topology_place place =
            parent->tag == TAG_CPU ? descend(walk, above, TOPOLOGY_PXB) : above;
        int result = 0;

        if (child->tag == TAG_NIC)
            add_device(walk, &walk->topology->virtual_nics, child, place);
        if (child->tag != TAG_PCI)
            continue;
        if (!pci_is_switch(child))
            result = add_pci_device(walk, child, descend(walk, place, TOPOLOGY_LOC), err);
        else if (pci_is_merged(child))
            result = walk_children(walk, child, place, err);
        else
            result = walk_children(walk, child, descend(walk, place, TOPOLOGY_PIX), err);
        if (result < 0)
            return -1;
    }
    return 0;
}

static int compare_devices(const void *left, const void *right)
{
    const struct topology_device *a = left;
    const struct topology_device *b = right;

    return ((int)a->kind - (int)b->kind) ?: strcmp(a->bus_id, b->bus_id);
}

static int compare_ends(const struct topology_link *a, const struct topology_link *b)
{
    return strcmp(a->from, b->from) ?: strcmp(a->to, b->to) ?: (int)a->type - (int)b->type;
}

static int compare_links(const void *left, const void *right)
{
    const struct topology_link *a = left;
    const struct topology_link *b = right;

    return compare_ends(a, b) ?: b->count - a->count;
}

/* Both ends declare a link: keeps one, from the lower bus ID. */
static void pair_links(struct topology *topology)
{
    struct topology_link *links = topology->links;
    size_t kept = 0;

    if (!links)
        return;
    for (size_t i = 0; i < topology->link_count; i++) {
        const char *to = links[i].to;

        if (links[i].type != TOPOLOGY_NVSWITCH && strcmp(to, links[i].from) < 0 &&
            topology_find(topology, to)) {
            links[i].to = links[i].from;
            links[i].from = to;
        }
    }
    qsort(links, topology->link_count, sizeof *links, compare_links);
    for (size_t i = 0; i < topology->link_count; i++) {
        if (kept == 0 || compare_ends(&links[kept - 1], &links[i]) != 0)
            links[kept++] = links[i];
    }
    topology->link_count = kept;
}

struct topology *topology_from_tree(struct element *system, struct error *err)
{
    AUTO(topology_free) struct topology *topology = xcalloc(1, sizeof *topology);
    struct walk walk = { .topology = topology };
    struct topology_devices *devices = &topology->devices;

    topology->system = system;
    topology->version = element_number(system, "version", TOPOLOGY_NCCL);
    for (walk.cpu = system->first_child; walk.cpu; walk.cpu = walk.cpu->next_sibling) {
        struct topology_place place = descend(&walk, (struct topology_place){ 0 }, TOPOLOGY_PHB);

        if (walk_children(&walk, walk.cpu, place, err) < 0)
            return NULL;
    }
    if (devices->count > 0)
        qsort(devices->items, devices->count, sizeof *devices->items, compare_devices);
    pair_links(topology);
    return STEAL(topology);
}

void topology_free(struct topology *topology)
{
    if (!topology)
        return;
    element_free(topology->system);
    free(topology->devices.items);
    free(topology->virtual_nics.items);
    free(topology->links);
    free(topology);
}

const struct topology_device *topology_find(const struct topology *topology, const char *bus_id)
{
    for (size_t i = 0; i < topology->devices.count; i++) {
        if (text_equal(topology->devices.items[i].bus_id, bus_id))
            return &topology->devices.items[i];
    }
    return NULL;
}

enum topology_path topology_path_between(const struct topology_place *a,
                                         const struct topology_place *b)
{
    enum topology_path path = TOPOLOGY_SYS;

    while (path > TOPOLOGY_LOC && a->groups[path - 1] == b->groups[path - 1])
        path--;
    return path;
}

static const struct topology_device *nearest_in(const struct topology_devices *list,
                                                const struct topology_device *from,
                                                enum topology_kind kind,
                                                const struct topology_device *nearest)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct topology_device *device = &list->items[i];

        if (device == from || device->kind != kind)
            continue;
        if (!nearest || topology_path_between(&from->place, &device->place) <
                            topology_path_between(&from->place, &nearest->place))
            nearest = device;
    }
    return nearest;
}

const struct topology_device *topology_nearest(const struct topology *topology,
                                               const struct topology_device *from,
                                               enum topology_kind kind)
{
    const struct topology_device *on_pci = nearest_in(&topology->devices, from, kind, NULL);

    return nearest_in(&topology->virtual_nics, from, kind, on_pci);
}

const char *topology_path_name(enum topology_path path)
{
    static const char *const names[] = {
        [TOPOLOGY_LOC] = "LOC", [TOPOLOGY_PIX] = "PIX", [TOPOLOGY_PXB] = "PXB",
        [TOPOLOGY_PHB] = "PHB", [TOPOLOGY_SYS] = "SYS",
    };

    return names[path];
}

const char *topology_kind_name(enum topology_kind kind)
{
    static const char *const names[] = {
        [TOPOLOGY_FPGA] = "fpga",
        [TOPOLOGY_GPU] = "gpu",
        [TOPOLOGY_NIC] = "nic",
        [TOPOLOGY_OTHER] = "other",
    };

    return names[kind];
}

const char *topology_link_type_name(enum topology_link_type type)
{
    static const char *const names[] = {
        [TOPOLOGY_XGMI] = "xgmi",
        [TOPOLOGY_NVLINK] = "nvlink",
        [TOPOLOGY_NVSWITCH] = "nvswitch",
    };

    return names[type];
}
