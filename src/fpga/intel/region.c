#include "region.h"

#include "../pci.h"
#include "region_table.h"

#include <kubefpga/base/text.h>

#include <errno.h>
#include <stdio.h>

/* What a function shows that the accelerator leaves unused, and what OFS's stub shows. */
#define UNUSED_ID_PREFIX "d15ab1ed00000000"
#define STUB_ID "3e7b60a0df2d4850aa31f54a3e403501"

#define BRIDGE_CLASS "0x0604"

enum {
    MAX_PHYSICAL_FUNCTIONS = 8
};

static const struct vfio_operations *vfio_of(const struct fpga_port *port)
{
    return variant_of(port->driver)->vfio;
}

char *region_root_of(const struct fpga_port *port)
{
    return xstrndup(port->node_path,
                    strlen(port->node_path) - strlen("/dev/") - strlen(port->name));
}

static char *card_path_of(const struct fpga_port *port)
{
    return xasprintf("%s/" INTEL_PCI_FUNCTION ".", port->sysfs_path);
}

bool region_is_hidden(const struct fpga_port *port)
{
    struct attribute afu_id;

    if (!vfio_of(port) || intel_is_behind_virtual_function(port) ||
        variant_of(port->driver)->read_afu_id(port, &afu_id) == 0 || errno != ENOENT)
        return false;

    AUTO_FREE char *card = card_path_of(port);

    /* Without its driver no port has that file. */
    return intel_is_driven(port->sysfs_path) || text_equal(pci_model_of(card).text, OFS_MODEL);
}

/* Which functions it has. */

/* A virtual function's address follows no rule. */
static char *member_path(const struct fpga_port *port, struct region_member member)
{
    AUTO_FREE char *card = card_path_of(port);
    const char *address = port->pci_address;

    if (member.is_virtual)
        return xasprintf("%s/virtfn%d", card, member.number);
    return xasprintf("%s/../%.*s%d", card, (int)strlen(address) - 1, address, member.number);
}

static bool has_physical_function(const struct fpga_port *port, int number)
{
    AUTO_FREE char *path = member_path(port, (struct region_member){ .number = number });

    return sysfs_exists(path, "vendor") && !sysfs_exists(path, "physfn");
}

static int count_possible_virtual_functions(const struct fpga_port *port)
{
    int total = sysfs_read_index(port->sysfs_path, INTEL_PCI_FUNCTION "sriov_totalvfs");

    return total > 0 ? total : 0;
}

static const struct region *find_region(const struct fpga_port *port, struct error *err)
{
    AUTO_FREE char *card = card_path_of(port);
    AUTO_FREE char *second = member_path(port, (struct region_member){ .number = 1 });
    const struct pci_name model = pci_model_of(card);
    const struct pci_name second_model = pci_model_of(second);
    uint64_t subsystem = 0;

    sysfs_read_bits(card, "subsystem_device", &subsystem);

    struct image_traits image = {
        .interface_id = port->interface_id,
        .model = model.text,
        .subsystem_device = (uint16_t)subsystem,
        .virtual_functions = count_possible_virtual_functions(port),
        .second_model = second_model.text,
    };

    for (int number = 0; number < MAX_PHYSICAL_FUNCTIONS; number++)
        image.physical_functions += has_physical_function(port, number);

    const struct region *region = region_table_find(&image);

    if (!region)
        error_set(err,
                  "the port has no AFU ID, and its card (%s, subsystem %04x, %d PFs, %d VFs) is no "
                  "OFS reference image; name the PCI functions of its region in the chart value "
                  "agent.ofsRegions, or with --region %s=vf0,...",
                  image.model, image.subsystem_device, image.physical_functions,
                  image.virtual_functions, port->interface_id);
    return region;
}

static int check_member(const struct fpga_port *port, struct region_member member, const char *path,
                        struct error *err)
{
    const struct layout *layout = variant_of(port->driver)->layout;
    AUTO_FREE char *pattern = xasprintf("%s/*/%s", layout->class_name, layout->fme_pattern);
    AUTO_GLOB glob_t fmes = sysfs_glob(path, pattern);

    if (member.is_virtual ? member.number >= count_possible_virtual_functions(port)
                          : !has_physical_function(port, member.number))
        return error_set(err, "the card does not have");
    return fmes.gl_pathc > 0 ? error_set(err, "manages the card") : 0;
}

static int list_functions(struct fpga_port *port, const struct region *region, struct error *err)
{
    for (size_t i = 0; i < region->count; i++) {
        const struct region_member member = region->members[i];
        AUTO_FREE char *link = member_path(port, member);
        AUTO_FREE char *path = realpath(link, NULL);
        struct fpga_function *function = &port->functions[i];
        struct error why = { 0 };

        *function = (struct fpga_function){ .group = vfio_group_of(link) };
        snprintf(function->name, sizeof function->name, "%cf%d", member.is_virtual ? 'v' : 'p',
                 member.number);
        TEXT_COPY(function->address, path ? basename(path) : "");
        if (check_member(port, member, link, &why) < 0)
            return error_set(err,
                             "the region of interface %s names %s, which %s; correct "
                             "agent.ofsRegions or --region",
                             port->interface_id, function->name, why.text);
    }
    port->function_count = region->count;
    return 0;
}

/* Whether a container can have them. */

static bool has_function(const struct fpga_port *port, const char *address)
{
    for (size_t i = 0; i < port->function_count; i++) {
        if (text_equal(port->functions[i].address, address))
            return true;
    }
    return false;
}

static bool lacks_functions(const struct fpga_port *port)
{
    return has_function(port, "");
}

static int report_no_iommu(struct error *err)
{
    return error_set(err, "the card is behind no IOMMU, without which " VFIO_DRIVER " cannot give "
                          "out its functions; turn on VT-d or AMD-Vi in the firmware, and boot "
                          "with intel_iommu=on");
}

/* Whoever has a group has every function in it. VFIO never gives out a bridge. */
static int check_group(const struct fpga_port *port, const struct fpga_function *function,
                       const char *path, struct error *err)
{
    AUTO_GLOB glob_t members = sysfs_glob(path, "iommu_group/devices/*");
    struct attribute class;

    if (function->group < 0)
        return report_no_iommu(err);
    for (size_t i = 0; i < members.gl_pathc; i++) {
        const char *address = basename(members.gl_pathv[i]);

        sysfs_read(members.gl_pathv[i], "class", &class);
        if (!has_function(port, address) && !text_starts_with(class.text, BRIDGE_CLASS))
            return error_set(err,
                             "%s shares IOMMU group %d with %s, which is not in the region and "
                             "must not be handed out; turn on ACS in the firmware, or use a slot "
                             "that has it",
                             function->name, function->group, address);
    }
    return 0;
}

/* The card's own driver takes any function with its IDs, and gives nobody a way to use it. */
static int check_driver(const struct fpga_port *port, const char *path, struct error *err)
{
    const struct pci_name driver = pci_driver_of(path);
    AUTO_FREE char *resolved = realpath(path, NULL);

    if (!resolved || TEXT_IS_ONE_OF(driver.text, "", VFIO_DRIVER) ||
        text_equal(driver.text, variant_of(port->driver)->pci_driver))
        return 0;
    return error_set(err, "%s is bound to %s, and may be in use; unbind it from that driver",
                     basename(resolved), driver.text);
}

static bool is_bound(const char *root, const struct fpga_function *function)
{
    AUTO_FREE char *path = pci_function_path(root, function->address);

    return function->address[0] && text_equal(pci_driver_of(path).text, VFIO_DRIVER);
}

static int check_functions(const char *root, const struct fpga_port *port, struct error *err)
{
    AUTO_FREE char *card = card_path_of(port);
    const struct fpga_function *lacking = NULL;

    if (vfio_group_of(card) < 0)
        return report_no_iommu(err);
    if (!pci_has_driver(root, VFIO_DRIVER))
        return error_set(err, "the card's functions need the kernel module " VFIO_DRIVER "; run "
                              "`modprobe " VFIO_DRIVER "`, and list it in /etc/modules-load.d");
    for (size_t i = 0; i < port->function_count; i++) {
        const struct fpga_function *function = &port->functions[i];
        AUTO_FREE char *path = pci_function_path(root, function->address);

        if (function->address[0] &&
            (check_group(port, function, path, err) < 0 || check_driver(port, path, err) < 0))
            return -1;
        if (!lacking && !is_bound(root, function))
            lacking = function;
    }
    if (!lacking)
        return 0;
    return error_set_code(
        err, REGION_NEEDS_SETUP, "%s %s; the card needs setting up (" FPGA_SETUP_COMMAND ")",
        lacking->name, lacking->address[0] ? "is not bound to " VFIO_DRIVER : "does not exist",
        port->pci_address);
}

int region_read(struct fpga_port *port, struct error *err)
{
    AUTO_FREE char *root = region_root_of(port);
    AUTO_FREE char *container = sysfs_parent(port->sysfs_path);
    AUTO_GLOB glob_t ports = sysfs_glob(container, variant_of(port->driver)->layout->port_pattern);

    port->function_count = 0;
    if (!port->interface_id[0])
        return error_set(err, "%s", port->reason);
    if (ports.gl_pathc > 1)
        return error_set(err, "the port has no AFU ID, and nothing says which PCI functions belong "
                              "to which of the card's ports; flash an image that has one port");

    const struct region *region = find_region(port, err);

    if (!region || list_functions(port, region, err) < 0)
        return -1;
    port->setup_replaces_functions =
        lacks_functions(port) && sysfs_exists(port->sysfs_path, INTEL_PCI_FUNCTION "virtfn0");
    return check_functions(root, port, err);
}

int region_check(const struct fpga_port *port, struct error *err)
{
    struct fpga_port now = *port;

    return region_read(&now, err);
}

/* Using them. */

static size_t find_group(const int *groups, size_t count, int group)
{
    size_t position = 0;

    while (position < count && groups[position] != group)
        position++;
    return position;
}

size_t region_list_groups(const struct fpga_port *port, int groups[FPGA_MAX_FUNCTIONS])
{
    size_t count = 0;

    for (size_t i = 0; i < port->function_count; i++) {
        int group = port->functions[i].group;

        if (group >= 0 && find_group(groups, count, group) == count)
            groups[count++] = group;
    }
    return count;
}

int region_hold_groups(const struct fpga_port *port, struct held_groups *held, struct error *err)
{
    AUTO_FREE char *root = region_root_of(port);
    struct fpga_port now = *port;

    if (region_read(&now, err) < 0)
        return -1;
    for (size_t i = 0; i < now.function_count; i++) {
        /* A group's number passes to other devices once its functions have gone. */
        if (i >= port->function_count || now.functions[i].group != port->functions[i].group)
            return error_set_code(err, EBUSY, "the card has just been set up anew; try again");
        if (vfio_hold_group(vfio_of(port), root, port->functions[i].group, held, err) < 0)
            return -1;
    }
    return 0;
}

static int read_one_function(const struct fpga_hold *hold, const struct fpga_function *function,
                             char afu_id[BITSTREAM_ID_SIZE], struct error *err)
{
    const struct fpga_port *port = &hold->port;
    int groups[FPGA_MAX_FUNCTIONS] = { 0 };
    size_t group_count = region_list_groups(port, groups);
    int group_fd = hold->fds[1 + find_group(groups, group_count, function->group)];

    if (vfio_of(port)->read_afu_id(port, function, group_fd, afu_id, err) < 0)
        return error_wrap(err, "read the AFU ID of %s through VFIO", function->address);
    if (!text_equal(afu_id, DEAD_ID))
        return 0;
    error_set_code(err, ESHUTDOWN, "%s (%s) does not answer, though its card does", function->name,
                   function->address);
    return driver_advise_reset(port, err);
}

/* The first function that the accelerator uses. Where it uses none, whatever the first one shows.
 */
int region_read_function(struct fpga_hold *hold, char afu_id[BITSTREAM_ID_SIZE], struct error *err)
{
    for (size_t i = 0; i < hold->port.function_count; i++) {
        char shown[BITSTREAM_ID_SIZE];

        if (read_one_function(hold, &hold->port.functions[i], shown, err) < 0) {
            afu_id[0] = '\0';
            return -1;
        }

        bool is_used = !text_starts_with(shown, UNUSED_ID_PREFIX) && !text_equal(shown, STUB_ID);

        if (i == 0 || is_used)
            text_copy(afu_id, BITSTREAM_ID_SIZE, shown);
        if (is_used)
            break;
    }
    return 0;
}

/* Setting them up. */

/* Making more takes away those that there are, which must then be idle. */
static int create_functions(const char *root, const struct fpga_port *port, struct error *err)
{
    AUTO_FREE char *card = card_path_of(port);
    AUTO_GLOB glob_t existing = sysfs_glob(card, "virtfn*");
    AUTO_HELD_GROUPS struct held_groups held = { 0 };

    for (size_t i = 0; i < existing.gl_pathc; i++) {
        if (check_driver(port, existing.gl_pathv[i], err) < 0)
            return error_wrap(err, "replace the card's virtual functions");
    }
    if (existing.gl_pathc > 0 &&
        vfio_hold_card(vfio_of(port), root, port->pci_address, &held, err) < 0)
        return error_wrap(err, "replace the card's virtual functions");
    return vfio_of(port)->create_functions(root, port->pci_address,
                                           count_possible_virtual_functions(port), err);
}

int region_set_up(const char *root, const struct fpga_port *port, struct error *err)
{
    struct fpga_port now = *port;

    if (!port->needs_setup)
        return region_check(port, err) == 0 ? 0 : error_set(err, "%s", port->reason);
    if (lacks_functions(port) && create_functions(root, port, err) < 0)
        return -1;
    /* Only now do new functions show their groups, and one that is not fit must stay unbound. */
    if (region_read(&now, err) < 0 && err->code != REGION_NEEDS_SETUP)
        return -1;
    for (size_t i = 0; i < now.function_count; i++) {
        const struct fpga_function *function = &now.functions[i];

        if (!function->address[0])
            return error_set(err, "the kernel did not create %s; its log may say why",
                             function->name);
        if (!is_bound(root, function) &&
            vfio_of(port)->bind_function(root, function->address, err) < 0)
            return -1;
    }
    return 0;
}
