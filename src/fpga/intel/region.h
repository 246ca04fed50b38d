/*
 * The region of a port that hides its function, as OFS images have it: the port only resets the
 * region, and the accelerator is behind other PCI functions of the card, which VFIO gives out.
 */
#pragma once

#include "family.h"

enum {
    REGION_NEEDS_SETUP = 2000, /* an error's code, which is no errno */
};

/* Of a port that discovery has found, before its state is read. */
bool region_is_hidden(const struct fpga_port *port);

/* What the port was scanned below, without a slash at its end. The caller frees it. */
char *region_root_of(const struct fpga_port *port);

/*
 * Fills the port's `functions` from its interface ID and sysfs, and fails unless a container can
 * have all of them. The code is REGION_NEEDS_SETUP if nothing is in the way of fpga_setup().
 */
int region_read(struct fpga_port *port, struct error *err);

/* As that, but it leaves the port as it is. */
int region_check(const struct fpga_port *port, struct error *err);

/* Each group once, in the order of the functions. A hold has them so, after the port. */
size_t region_list_groups(const struct fpga_port *port, int groups[FPGA_MAX_FUNCTIONS]);

/* Fails unless the region is ready now, in the groups that the port names. */
int region_hold_groups(const struct fpga_port *port, struct held_groups *held, struct error *err);
