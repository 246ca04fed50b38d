/* What a `pci` element is, by its IDs and children. Pure. */
#pragma once

#include "element.h"

enum {
    PCI_VENDOR_AMD = 0x1002,
};

/* Marks a card that has an FPGA driver, where its class and vendor do not tell. */
#define PCI_FPGA_ATTRIBUTE "fpga"

struct bus_id {
    char text[sizeof "ffffffff:ff:ff.f"];
};

/* Spells it as sysfs does: lower case, with a domain of at least four digits. */
bool pci_parse_bus_id(const char *text, struct bus_id *bus_id);

bool pci_is_switch(const struct element *pci);
enum topology_kind pci_kind(const struct element *pci);

/* Whether it is the lower level of a Broadcom switch, and counts as one with its parent. */
bool pci_is_merged(const struct element *pci);
