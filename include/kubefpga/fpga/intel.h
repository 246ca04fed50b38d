/* What only Intel's cards have, for fpga_tool. Intel calls a card's manager its FME. */
#pragma once

#include <kubefpga/fpga/card.h>

/* Put before an attribute's name, it leads from a port or an FME to its PCI function. */
#define INTEL_PCI_FUNCTION "../../../"

int intel_read_fme_interface(const struct fpga_card *fme, char interface_id[BITSTREAM_ID_SIZE],
                             struct error *err);

/* Takes a port from the physical function, for SR-IOV, or gives it back. */
int intel_release_port(const struct fpga_card *fme, int number, struct error *err);
int intel_assign_port(const struct fpga_card *fme, int number, struct error *err);
