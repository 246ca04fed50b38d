/*
 * What an emulated OFS card has beyond a PAC: an N6001's IDs, memory that cannot be cleared, and
 * three virtual functions that must be created and bound, each in an IOMMU group of its own.
 *
 * A group's node is a link to the file vfN in the port's folder, on which a lock stands for having
 * the group open. The port keeps its afu_id for containers, and the driver acts as if it had none.
 */
#include "controls.h"

#include "../pci.h"

#include <kubefpga/base/text.h>

#include <unistd.h>

#define VIRTUAL_FUNCTIONS "3"
#define PORT_PATTERN "fpga_region/region*/dfl-port.*"

enum {
    FIRST_GROUP = 100,
    GROUPS_OF_A_CARD = 4, /* its own comes first */
};

bool emulated_is_ofs(const struct fpga_port *port)
{
    return sysfs_exists(port->sysfs_path, INTEL_PCI_FUNCTION "sriov_totalvfs");
}

static char *group_path(const char *root, int group)
{
    return xasprintf("%s/sys/kernel/iommu_groups/%d", root, group);
}

/* Relative, so that it holds wherever the root is mounted. Both paths are below the root. */
static int link_to(const char *root, const char *target, const char *link, struct error *err)
{
    AUTO_BUFFER struct buffer relative = { 0 };

    for (const char *slash = link + strlen(root); (slash = strchr(slash + 1, '/'));)
        buffer_printf(&relative, "../");
    buffer_printf(&relative, "%s", target + strlen(root) + 1);
    return emulated_link(buffer_text(&relative), link, err);
}

static int join_group(const char *root, const char *function, int number, struct error *err)
{
    AUTO_FREE char *group = group_path(root, number);
    AUTO_FREE char *member = xasprintf("%s/devices/%s", group, basename(function));
    AUTO_FREE char *link = xasprintf("%s/iommu_group", function);
    const struct emulated_file files[] = { { "type", "DMA" }, { 0 } };

    if (emulated_write_files(group, files, err) < 0 || link_to(root, function, member, err) < 0)
        return -1;
    return link_to(root, group, link, err);
}

int emulated_write_ofs(const char *root, const char *card, const char *fme, int index,
                       struct error *err)
{
    const struct emulated_file of_card[] = {
        { "device", "0xbcce" },
        { "subsystem_device", "0x1771" },
        { "sriov_totalvfs", VIRTUAL_FUNCTIONS },
        { 0 },
    };
    const struct emulated_file of_fme[] = {
        { "dfl_dev.0/feature_id", "0x9" },
        { "dfl_dev.0/inf0_init_done", "1" },
        { "dfl_dev.0/inf0_cal_fail", "0" },
        { "../" EMULATED_CONTROLS "/" EMULATED_READ_LOG, "" },
        { 0 },
    };
    const struct emulated_file of_root[] = {
        { "dev/vfio/vfio", "" },
        { "sys/bus/pci/drivers/" VFIO_DRIVER "/bind", "" },
        { 0 },
    };

    if (emulated_write_files(card, of_card, err) < 0 ||
        emulated_write_files(fme, of_fme, err) < 0 || emulated_write_files(root, of_root, err) < 0)
        return -1;
    return join_group(root, card, FIRST_GROUP + index * GROUPS_OF_A_CARD, err);
}

static int remove_group(const char *root, const char *function, struct error *err)
{
    int number = vfio_group_of(function);
    AUTO_FREE char *group = group_path(root, number);
    AUTO_FREE char *node = vfio_group_node_path(root, number);

    unlink(node);
    return number < FIRST_GROUP ? 0 : emulated_remove(group, err);
}

int emulated_remove_functions(const char *root, const char *card, struct error *err)
{
    AUTO_GLOB glob_t links = sysfs_glob(card, "virtfn*");

    for (size_t i = 0; i < links.gl_pathc; i++) {
        AUTO_FREE char *function = realpath(links.gl_pathv[i], NULL);

        unlink(links.gl_pathv[i]);
        if (!function)
            continue;

        AUTO_FREE char *from_bus = pci_function_path(root, basename(function));

        unlink(from_bus);
        if (remove_group(root, function, err) < 0 || emulated_remove(function, err) < 0)
            return -1;
    }
    return 0;
}

int emulated_remove_ofs(const char *root, const char *card, struct error *err)
{
    if (!sysfs_exists(card, "sriov_totalvfs"))
        return 0;
    return emulated_remove_functions(root, card, err) < 0 ? -1 : remove_group(root, card, err);
}

static int create_function(const char *root, const char *card, int number, struct error *err)
{
    AUTO_FREE char *function = xasprintf("%.*s%d", (int)strlen(card) - 1, card, number + 1);
    AUTO_FREE char *from_bus = pci_function_path(root, basename(function));
    AUTO_FREE char *from_card = xasprintf("%s/virtfn%d", card, number);
    AUTO_FREE char *to_card = xasprintf("%s/physfn", function);
    const struct emulated_file files[] = {
        { "class", "0x120000" },
        { "vendor", "0x8086" },
        { "device", "0xbccf" },
        { 0 },
    };

    if (emulated_write_files(function, files, err) < 0 || link_to(root, card, to_card, err) < 0 ||
        join_group(root, function, vfio_group_of(card) + 1 + number, err) < 0 ||
        link_to(root, function, from_bus, err) < 0)
        return -1;
    return link_to(root, function, from_card, err);
}

/* The root and one of its PCI functions, without links, as link_to() needs them. */
struct place {
    char *root;
    char *function;
};

static void release_place(struct place *place)
{
    free(place->root);
    free(place->function);
}

#define AUTO_PLACE __attribute__((cleanup(release_place)))

static int find_place(const char *root, const char *address, struct place *place, struct error *err)
{
    AUTO_FREE char *link = pci_function_path(root, address);
    AUTO_FREE char *sys = xasprintf("%s/sys", root);
    AUTO_FREE char *resolved_sys = realpath(sys, NULL);

    place->function = realpath(link, NULL);
    if (!resolved_sys || !place->function) {
        error_set_errno(err, "follow %s", link);
        return -1;
    }
    place->root = sysfs_parent(resolved_sys);
    return 0;
}

static int create_functions(const char *root, const char *card_id, int count, struct error *err)
{
    AUTO_PLACE struct place card = { 0 };

    if (find_place(root, card_id, &card, err) < 0)
        return -1;

    AUTO_GLOB glob_t controls = sysfs_glob(card.function, "fpga_region/*/" EMULATED_CONTROLS);

    if (controls.gl_pathc > 0 && emulated_is_set(controls.gl_pathv[0], EMULATED_FAIL_SETUP))
        return error_set(err, "the emulated card refuses to create its virtual functions");
    if (emulated_remove_functions(root, card.function, err) < 0)
        return -1;
    for (int number = 0; number < count; number++) {
        if (create_function(card.root, card.function, number, err) < 0)
            return -1;
    }
    return 0;
}

static int bind_function(const char *root, const char *address, struct error *err)
{
    AUTO_PLACE struct place place = { 0 };

    if (find_place(root, address, &place, err) < 0)
        return -1;

    AUTO_GLOB glob_t ports = sysfs_glob(place.function, "physfn/" PORT_PATTERN);
    AUTO_FREE char *port = ports.gl_pathc > 0 ? realpath(ports.gl_pathv[0], NULL) : NULL;

    if (!port)
        return error_set(err, "%s is no virtual function of an emulated card", address);

    int group = vfio_group_of(place.function);
    AUTO_FREE char *name = xasprintf("vf%d", (group - FIRST_GROUP) % GROUPS_OF_A_CARD - 1);
    AUTO_FREE char *lock = xasprintf("%s/%s", port, name);
    AUTO_FREE char *node = vfio_group_node_path(place.root, group);
    AUTO_FREE char *driver = xasprintf("%s/sys/bus/pci/drivers/" VFIO_DRIVER, place.root);
    AUTO_FREE char *link = xasprintf("%s/driver", place.function);

    if (emulated_write_files(port, (struct emulated_file[]){ { name, "" }, { 0 } }, err) < 0 ||
        link_to(place.root, lock, node, err) < 0)
        return -1;
    return link_to(place.root, driver, link, err);
}

static int open_group(const char *root, int group)
{
    AUTO_FREE char *node = vfio_group_node_path(root, group);

    return emulated_open_exclusively(node, 0);
}

/* Each function shows the accelerator. A disabled region answers nothing. */
static int read_afu_id(const struct fpga_port *port, const struct fpga_function *function,
                       int group_fd, char afu_id[BITSTREAM_ID_SIZE], struct error *err)
{
    AUTO_FREE char *controls = xasprintf("%s/../" EMULATED_CONTROLS, port->sysfs_path);
    struct attribute value;

    (void)group_fd;
    if (emulated_log(controls, EMULATED_READ_LOG, function->name) < 0 ||
        intel_read_afu_id_file(port, &value) < 0)
        return error_set_errno(err, "use the files of %s", port->sysfs_path);
    if (!value.text[0] || emulated_is_set(controls, EMULATED_DEAD))
        TEXT_COPY(value.text, DEAD_ID);
    return bitstream_id_parse(value.text, afu_id, err);
}

const struct vfio_operations emulated_vfio = {
    .open_group = open_group,
    .read_afu_id = read_afu_id,
    .create_functions = create_functions,
    .bind_function = bind_function,
};
