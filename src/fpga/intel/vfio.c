#include "vfio.h"

#include "../pci.h"
#include "region.h"
#include "sriov.h"

#include <kubefpga/base/text.h>

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/pci_regs.h>
#include <linux/vfio.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

/* The 64-bit words with which an accelerator's registers begin. */
enum {
    WORD_FEATURE_HEADER,
    WORD_AFU_ID_LOW,
    WORD_AFU_ID_HIGH,
    WORD_COUNT,
};

/* Groups. */

char *vfio_group_node_path(const char *root, int group)
{
    return xasprintf("%s/dev/vfio/%d", text_equal(root, "/") ? "" : root, group);
}

int vfio_group_of(const char *function_path)
{
    AUTO_FREE char *link = xasprintf("%s/iommu_group", function_path);
    AUTO_FREE char *group = realpath(link, NULL);

    return group ? (int)strtol(basename(group), NULL, 10) : -1;
}

int vfio_hold_group(const struct vfio_operations *vfio, const char *root, int group,
                    struct held_groups *held, struct error *err)
{
    for (size_t i = 0; i < held->count; i++) {
        if (held->groups[i].number == group)
            return 0;
    }

    AUTO_FREE char *node = vfio_group_node_path(root, group);
    int fd = vfio->open_group(root, group);

    if (fd < 0)
        return driver_explain_open_failure(node, err);
    held->groups = xreallocarray(held->groups, held->count + 1, sizeof *held->groups);
    held->groups[held->count++] = (struct held_group){ group, fd };
    return 0;
}

static int hold_each(const struct vfio_operations *vfio, const char *root, const glob_t *functions,
                     struct held_groups *held, struct error *err)
{
    for (size_t i = 0; i < functions->gl_pathc; i++) {
        const char *function = functions->gl_pathv[i];
        int group = vfio_group_of(function);

        if (group < 0 || vfio_hold_group(vfio, root, group, held, err) == 0)
            continue;
        /* A node that should be there may be open all the same, through another /dev. */
        if (err->code != ENOENT || text_equal(pci_driver_of(function).text, VFIO_DRIVER))
            return -1;
    }
    return 0;
}

int vfio_hold_card(const struct vfio_operations *vfio, const char *root, const char *card_id,
                   struct held_groups *held, struct error *err)
{
    AUTO_FREE char *card = pci_function_path(root, card_id);
    AUTO_FREE char *others = xasprintf("../%.*s[1-7]", (int)strlen(card_id) - 1, card_id);
    AUTO_GLOB glob_t virtual_functions = sysfs_glob(card, "virtfn*");
    AUTO_GLOB glob_t physical_functions = sysfs_glob(card, others);

    if (hold_each(vfio, root, &virtual_functions, held, err) < 0)
        return -1;
    return hold_each(vfio, root, &physical_functions, held, err);
}

void vfio_release_groups(struct held_groups *held)
{
    for (size_t i = 0; i < held->count; i++)
        memory_close_cleanup(&held->groups[i].fd);
    free(held->groups);
    *held = (struct held_groups){ 0 };
}

static int open_group(const char *root, int group)
{
    AUTO_FREE char *node = vfio_group_node_path(root, group);

    return open(node, O_RDWR | O_CLOEXEC);
}

/* Reading a function's registers. */

static int find_range(int device, unsigned index, struct vfio_region_info *range)
{
    *range = (struct vfio_region_info){ .argsz = sizeof *range, .index = index };
    return ioctl(device, VFIO_DEVICE_GET_REGION_INFO, range);
}

/* Bus mastering stays off, so the accelerator cannot reach memory meanwhile. */
static int enable_registers(int device)
{
    struct vfio_region_info config;
    uint8_t command;

    if (find_range(device, VFIO_PCI_CONFIG_REGION_INDEX, &config) < 0 ||
        pread(device, &command, 1, (off_t)config.offset + PCI_COMMAND) < 0)
        return -1;
    command |= PCI_COMMAND_MEMORY;
    return pwrite(device, &command, 1, (off_t)config.offset + PCI_COMMAND) < 0 ? -1 : 0;
}

/* Through a mapping, since pread() would split each word in two, which an AFU need not answer. */
static int read_registers(int group_fd, const char *address, char afu_id[BITSTREAM_ID_SIZE],
                          struct error *err)
{
    const size_t size = WORD_COUNT * sizeof(uint64_t);
    AUTO_CLOSE int device = ioctl(group_fd, VFIO_GROUP_GET_DEVICE_FD, address);
    struct vfio_region_info bar;

    if (device < 0)
        return error_set_errno(err, "open the function");
    if (enable_registers(device) < 0 || find_range(device, VFIO_PCI_BAR0_REGION_INDEX, &bar) < 0)
        return error_set_errno(err, "enable its registers");

    void *mapping = mmap(NULL, size, PROT_READ, MAP_SHARED, device, (off_t)bar.offset);
    const volatile uint64_t *words = mapping;

    if (mapping == MAP_FAILED)
        return error_set_errno(err, "map its BAR 0");

    uint64_t low = words[WORD_AFU_ID_LOW];
    uint64_t high = words[WORD_AFU_ID_HIGH];

    munmap(mapping, size);
    snprintf(afu_id, BITSTREAM_ID_SIZE, "%016" PRIx64 "%016" PRIx64, le64toh(high), le64toh(low));
    return 0;
}

static int choose_iommu(int container, struct error *err)
{
    if (ioctl(container, VFIO_CHECK_EXTENSION, VFIO_TYPE1_IOMMU) <= 0)
        return error_set(err, "VFIO lacks a kernel module; run `modprobe vfio_iommu_type1`");
    if (ioctl(container, VFIO_SET_IOMMU, VFIO_TYPE1_IOMMU) == 0)
        return 0;
    if (errno == EPERM)
        return error_set(err, "VFIO refuses an IOMMU that does not remap interrupts; turn that on "
                              "in the firmware");
    return error_set_errno(err, "give its group an IOMMU domain");
}

static int read_afu_id(const struct fpga_port *port, const struct fpga_function *function,
                       int group_fd, char afu_id[BITSTREAM_ID_SIZE], struct error *err)
{
    AUTO_FREE char *root = region_root_of(port);
    AUTO_FREE char *node = xasprintf("%s/dev/vfio/vfio", root);
    AUTO_CLOSE int container = open(node, O_RDWR | O_CLOEXEC);

    if (container < 0)
        return driver_explain_open_failure(node, err);
    if (ioctl(group_fd, VFIO_GROUP_SET_CONTAINER, &container) < 0)
        return error_set_errno(err, "claim IOMMU group %d, of which another driver may have a part",
                               function->group);

    int result = choose_iommu(container, err);

    if (result == 0)
        result = read_registers(group_fd, function->address, afu_id, err);
    ioctl(group_fd, VFIO_GROUP_UNSET_CONTAINER);
    return result;
}

/* Setting up. */

static int create_functions(const char *root, const char *card_id, int count, struct error *err)
{
    AUTO_FREE char *card = pci_function_path(root, card_id);

    /* The kernel goes from one count to another only by way of none. */
    if (sysfs_read_index(card, "sriov_numvfs") > 0 && sysfs_write(card, "sriov_numvfs", "0") < 0)
        return error_set_errno(err, "write 0 to sriov_numvfs");
    if (sriov_add_unbound_functions(root, card_id, count, err) == 0)
        return 0;
    if (err->code == EINVAL)
        return error_set(err, "the kernel refuses to create the card's virtual functions (EINVAL), "
                              "as mainline Linux's dfl-pci does on every OFS card; install Intel's "
                              "driver, OFS/linux-dfl-backport");
    if (err->code == ENOMEM)
        return error_set(err,
                         "the kernel has no address space for the card's virtual functions "
                         "(ENOMEM); turn on SR-IOV in the firmware, and boot with pci=realloc");
    return -1;
}

/* By an override, since the driver's new_id would match the card's own function too. */
static int bind_function(const char *root, const char *address, struct error *err)
{
    if (pci_override_driver(root, address, VFIO_DRIVER, err) < 0 ||
        pci_unbind(root, address, err) < 0)
        return -1;
    return pci_bind(root, address, VFIO_DRIVER, err);
}

const struct vfio_operations kernel_vfio = {
    .open_group = open_group,
    .read_afu_id = read_afu_id,
    .create_functions = create_functions,
    .bind_function = bind_function,
};
