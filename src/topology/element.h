/* The tree beneath a model. It has the shape of a topology file, and keeps every attribute. */
#pragma once

#include <kubefpga/base/json.h>
#include <kubefpga/topology/topology.h>

enum tag {
    TAG_SYSTEM,
    TAG_CPU,
    TAG_PCI,
    TAG_PCILINK,
    TAG_GPU,
    TAG_XGMI,
    TAG_NVLINK,
    TAG_C2C,
    TAG_NIC,
    TAG_NET,
    TAG_COUNT,
};

struct element {
    enum tag tag;
    json_t *attributes; /* strings, in the order in which they were set */
    struct element *parent;
    struct element *first_child;
    struct element *last_child;
    struct element *next_sibling;
};

const char *element_tag_name(enum tag tag);

/* Appends to the parent, which then owns it. `parent` is NULL for a root. */
struct element *element_add(struct element *parent, enum tag tag);
struct element *element_copy(struct element *parent, const struct element *original);

/* Takes a root. */
void element_free(struct element *root);
DEFINE_CLEANUP(struct element *, element_free)

/* The next element of the whole tree, in a file's order, or NULL. */
struct element *element_next(const struct element *element);

/* The first child with this tag, or NULL. */
struct element *element_child(const struct element *parent, enum tag tag);

/* The first `pci` element with this bus ID, or NULL. */
struct element *element_find_pci(const struct element *root, const char *bus_id);

/* Borrowed; "" where there is none. */
const char *element_text(const struct element *element, const char *name);

/* Takes decimal and 0x numbers; anything else gives the fallback. */
int element_number(const struct element *element, const char *name, int fallback);

void element_set(struct element *element, const char *name, const char *text);
void element_set_number(struct element *element, const char *name, int number);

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

/* What a `pci` element is, by its IDs and children. */
bool pci_is_switch(const struct element *pci);
enum topology_kind pci_kind(const struct element *pci);

/* Whether it is the lower level of a Broadcom switch, and counts as one with its parent. */
bool pci_is_merged(const struct element *pci);

/* Makes the model of a tree, and takes the tree even when it fails. */
struct topology *topology_from_tree(struct element *system, struct error *err);
