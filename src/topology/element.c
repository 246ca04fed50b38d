#include "element.h"

#include <kubefpga/base/text.h>

#include <limits.h>
#include <stdio.h>

enum {
    CLASS_NETWORK = 0x02,
    CLASS_DISPLAY = 0x03,
    CLASS_ACCELERATOR = 0x12,
    SUBCLASS_BRIDGE = 0x0604,
    ANY_VENDOR = -2,

    VENDOR_BROADCOM = 0x1000,
    DEVICE_BROADCOM_GEN4 = 0xc010,
    DEVICE_BROADCOM_GEN5 = 0xc030,
};

/* The first row that matches decides. */
static const struct {
    int base_class;
    int vendor;
    enum topology_kind kind;
} kinds[] = {
    { CLASS_ACCELERATOR, PCI_VENDOR_AMD, TOPOLOGY_GPU }, /* MI300 */
    { CLASS_ACCELERATOR, 0x8086, TOPOLOGY_FPGA },        /* Intel */
    { CLASS_ACCELERATOR, 0x1172, TOPOLOGY_FPGA },        /* Altera */
    { CLASS_ACCELERATOR, 0x10ee, TOPOLOGY_FPGA },        /* Xilinx */
    /* The consoles of management controllers and hypervisors compute nothing. */
    { CLASS_DISPLAY, 0x1a03, TOPOLOGY_OTHER }, /* ASPEED */
    { CLASS_DISPLAY, 0x102b, TOPOLOGY_OTHER }, /* Matrox */
    { CLASS_DISPLAY, 0x19e5, TOPOLOGY_OTHER }, /* Huawei */
    { CLASS_DISPLAY, 0x1013, TOPOLOGY_OTHER }, /* Cirrus */
    { CLASS_DISPLAY, 0x1234, TOPOLOGY_OTHER }, /* QEMU */
    { CLASS_DISPLAY, 0x1af4, TOPOLOGY_OTHER }, /* virtio */
    { CLASS_DISPLAY, 0x1b36, TOPOLOGY_OTHER }, /* QXL */
    { CLASS_DISPLAY, 0x15ad, TOPOLOGY_OTHER }, /* VMware */
    { CLASS_DISPLAY, 0x1414, TOPOLOGY_OTHER }, /* Hyper-V */
    { CLASS_DISPLAY, 0x1d0f, TOPOLOGY_OTHER }, /* Amazon */
    { CLASS_DISPLAY, ANY_VENDOR, TOPOLOGY_GPU },
    { CLASS_NETWORK, ANY_VENDOR, TOPOLOGY_NIC },
};

const char *element_tag_name(enum tag tag)
{
    static const char *const names[TAG_COUNT] = {
        [TAG_SYSTEM] = "system",   [TAG_CPU] = "cpu", [TAG_PCI] = "pci",
        [TAG_PCILINK] = "pcilink", [TAG_GPU] = "gpu", [TAG_XGMI] = "xgmi",
        [TAG_NVLINK] = "nvlink",   [TAG_C2C] = "c2c", [TAG_NIC] = "nic",
        [TAG_NET] = "net",
    };

    return names[tag];
}

struct element *element_add(struct element *parent, enum tag tag)
{
    struct element *element = xmalloc(sizeof *element);

    *element = (struct element){ .tag = tag, .attributes = json_object(), .parent = parent };
    if (!parent)
        return element;
    if (parent->last_child)
        parent->last_child->next_sibling = element;
    else
        parent->first_child = element;
    parent->last_child = element;
    return element;
}

struct element *element_copy(struct element *parent, const struct element *original)
{
    struct element *copy = element_add(parent, original->tag);

    json_object_update(copy->attributes, original->attributes);
    for (const struct element *child = original->first_child; child; child = child->next_sibling)
        element_copy(copy, child);
    return copy;
}

void element_free(struct element *root)
{
    while (root->first_child) {
        struct element *child = root->first_child;

        root->first_child = child->next_sibling;
        element_free(child);
    }
    json_decref(root->attributes);
    free(root);
}

struct element *element_next(const struct element *element)
{
    if (element->first_child)
        return element->first_child;
    while (element && !element->next_sibling)
        element = element->parent;
    return element ? element->next_sibling : NULL;
}

struct element *element_child(const struct element *parent, enum tag tag)
{
    struct element *child = parent->first_child;

    while (child && child->tag != tag)
        child = child->next_sibling;
    return child;
}

struct element *element_find_pci(const struct element *root, const char *bus_id)
{
    for (struct element *element = element_next(root); element; element = element_next(element)) {
        if (element->tag == TAG_PCI && text_equal(element_text(element, "busid"), bus_id))
            return element;
    }
    return NULL;
}

const char *element_text(const struct element *element, const char *name)
{
    return JSON_TEXT_AT(element->attributes, name);
}

int element_number(const struct element *element, const char *name, int fallback)
{
    const char *text = element_text(element, name);
    char *end = NULL;
    long long number = strtoll(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);

    return end == text || *end || number < INT_MIN || number > INT_MAX ? fallback : (int)number;
}

void element_set(struct element *element, const char *name, const char *text)
{
    json_object_set_new(element->attributes, name, json_string_lossy(text));
}

void element_set_number(struct element *element, const char *name, int number)
{
    json_object_set_new(element->attributes, name, json_sprintf("%d", number));
}

/* Reads up to `most` hex digits and the separator after them. */
static bool take_field(const char **text, size_t most, char separator, unsigned long *value)
{
    size_t digits = strspn(*text, "0123456789abcdefABCDEF");

    if (digits == 0 || digits > most || (*text)[digits] != separator)
        return false;
    *value = strtoul(*text, NULL, 16);
    *text += digits + 1;
    return true;
}

bool pci_parse_bus_id(const char *text, struct bus_id *bus_id)
{
    unsigned long domain = 0;
    unsigned long bus = 0;
    unsigned long device = 0;
    unsigned long function = 0;

    if (!take_field(&text, 8, ':', &domain) || !take_field(&text, 2, ':', &bus) ||
        !take_field(&text, 2, '.', &device) || !take_field(&text, 1, '\0', &function))
        return false;
    snprintf(bus_id->text, sizeof bus_id->text, "%04x:%02x:%02x.%x", (uint32_t)domain, (uint8_t)bus,
             (uint8_t)device, (uint8_t)function & 0xfU);
    return true;
}

bool pci_is_switch(const struct element *pci)
{
    if (element_child(pci, TAG_GPU) || element_child(pci, TAG_NIC))
        return false;
    return element_child(pci, TAG_PCI) ||
           element_number(pci, "class", 0) / 0x100 == SUBCLASS_BRIDGE;
}

enum topology_kind pci_kind(const struct element *pci)
{
    int base_class = element_number(pci, "class", 0) / 0x10000;
    int vendor = element_number(pci, "vendor", -1);

    if (element_child(pci, TAG_GPU))
        return TOPOLOGY_GPU;
    if (element_number(pci, PCI_FPGA_ATTRIBUTE, 0) == 1)
        return TOPOLOGY_FPGA;
    if (element_child(pci, TAG_NIC))
        return TOPOLOGY_NIC;
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (kinds[i].base_class == base_class &&
            (kinds[i].vendor == ANY_VENDOR || kinds[i].vendor == vendor))
            return kinds[i].kind;
    }
    return TOPOLOGY_OTHER;
}

/* `role` is the top hex digit of the subsystem's device ID. */
static bool is_broadcom(const struct element *pci, int device, int role)
{
    int subsystem_device = element_number(pci, "subsystem_device", -1);

    return pci->tag == TAG_PCI && element_number(pci, "vendor", -1) == VENDOR_BROADCOM &&
           element_number(pci, "device", -1) == device &&
           element_number(pci, "subsystem_vendor", -1) == VENDOR_BROADCOM &&
           subsystem_device >= 0 && subsystem_device / 0x1000 == role;
}

bool pci_is_merged(const struct element *pci)
{
    const struct element *parent = pci->parent;
    bool gen4 = is_broadcom(pci, DEVICE_BROADCOM_GEN4, 0xa) &&
                is_broadcom(parent, DEVICE_BROADCOM_GEN4, 0xa);
    bool gen5 = is_broadcom(pci, DEVICE_BROADCOM_GEN5, 0x1) &&
                is_broadcom(parent, DEVICE_BROADCOM_GEN5, 0x0);

    /* A chip has two levels, so a third is the next chip in a cascade. */
    return (gen4 || gen5) && !pci_is_merged(parent);
}
