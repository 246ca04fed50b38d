/*
 * Which PCI functions an OFS image routes into its reloadable region. Sysfs does not show that, so
 * it comes from a table of reference images, or from fpga_override_regions(). No I/O.
 */
#pragma once

#include <kubefpga/fpga/card.h>

#define OFS_MODEL "8086:bcce"

struct region_member {
    bool is_virtual; /* a VF of the card's first PF; else another PF */
    int number;
};

/* In the order in which the accelerator is looked for. */
struct region {
    struct region_member members[FPGA_MAX_FUNCTIONS];
    size_t count;
};

/* What sysfs shows of a card's image. */
struct image_traits {
    const char *interface_id;
    const char *model; /* of its first PF */
    unsigned subsystem_device;
    int virtual_functions;    /* that its first PF can have */
    int physical_functions;   /* of any model */
    const char *second_model; /* of PF1; "" without one */
};

/* Borrowed, or NULL for an image that is not known. */
const struct region *region_table_find(const struct image_traits *image);
