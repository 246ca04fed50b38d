// SPDX-License-Identifier: GPL-2.0 OR Apache-2.0
/*
 * A module for the test guest. QEMU's proxy has no room for an SR-IOV capability, so an ordinary
 * PCI function stands in for a virtual one. This gives it the links by which sysfs shows one.
 */
#include <linux/module.h>
#include <linux/pci.h>

enum {
    PAC_PHYSICAL_FUNCTION = 0x09c4,
    PAC_VIRTUAL_FUNCTION = 0x09c5,
};

static struct pci_dev *physical;
static struct pci_dev *virtual;

static void unlink_functions(void)
{
    if (physical && virtual) {
        sysfs_remove_link(&virtual->dev.kobj, "physfn");
        sysfs_remove_link(&physical->dev.kobj, "virtfn0");
    }
    pci_dev_put(physical);
    pci_dev_put(virtual);
}

static int link_functions(void)
{
    int result = -ENODEV;

    physical = pci_get_device(PCI_VENDOR_ID_INTEL, PAC_PHYSICAL_FUNCTION, NULL);
    virtual = pci_get_device(PCI_VENDOR_ID_INTEL, PAC_VIRTUAL_FUNCTION, NULL);
    if (physical && virtual)
        result = sysfs_create_link(&virtual->dev.kobj, &physical->dev.kobj, "physfn");
    if (result == 0)
        result = sysfs_create_link(&physical->dev.kobj, &virtual->dev.kobj, "virtfn0");
    if (result != 0)
        unlink_functions();
    return result;
}

module_init(link_functions);
module_exit(unlink_functions);
MODULE_DESCRIPTION("Shows a PCI function as another's virtual function");
MODULE_LICENSE("GPL");
