/* VFIO gives PCI functions to processes by IOMMU group. A group has one opener at a time. */
#pragma once

#include <kubefpga/fpga/card.h>

#define VFIO_DRIVER "vfio-pci"

/* What a region needs of the kernel, beyond reading sysfs. An emulated card brings its own. */
struct vfio_operations {
    /* As open(): EBUSY for a second opener, and ENOENT while none of its functions is bound. */
    int (*open_group)(const char *root, int group);
    /* It resets the function. The group stays open, and can be read again. */
    int (*read_afu_id)(const struct fpga_port *port, const struct fpga_function *function,
                       int group_fd, char afu_id[BITSTREAM_ID_SIZE], struct error *err);
    /* Replaces the card's virtual functions with that many, which have no driver. */
    int (*create_functions)(const char *root, const char *card_id, int count, struct error *err);
    /* Takes it from any driver that it has. */
    int (*bind_function)(const char *root, const char *address, struct error *err);
};

extern const struct vfio_operations kernel_vfio;

/* The caller frees it. */
char *vfio_group_node_path(const char *root, int group);

/* Of the PCI function at that path in sysfs; -1 without one. */
int vfio_group_of(const char *function_path);

/* Start from `{ 0 }`. Opening and closing a group does nothing to its functions. */
struct held_groups {
    struct held_group {
        int number;
        int fd;
    } * groups;
    size_t count;
};

/* Adds it, unless it is held already. The code is as from `open_group`. */
int vfio_hold_group(const struct vfio_operations *vfio, const char *root, int group,
                    struct held_groups *held, struct error *err);

/* Adds those of the card's virtual functions and its other physical ones that VFIO has. */
int vfio_hold_card(const struct vfio_operations *vfio, const char *root, const char *card_id,
                   struct held_groups *held, struct error *err);

void vfio_release_groups(struct held_groups *held);
#define AUTO_HELD_GROUPS __attribute__((cleanup(vfio_release_groups)))
