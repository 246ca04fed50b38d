#include "pci.h"

#include <kubefpga/base/sysfs.h>
#include <kubefpga/base/text.h>

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

char *pci_function_path(const char *root, const char *address)
{
    return xasprintf("%s/sys/bus/pci/devices/%s", root, address);
}

struct pci_name pci_model_of(const char *function_path)
{
    struct pci_name model = { "" };
    uint64_t vendor;
    uint64_t device;

    if (sysfs_read_bits(function_path, "vendor", &vendor) == 0 &&
        sysfs_read_bits(function_path, "device", &device) == 0)
        snprintf(model.text, sizeof model.text, "%04x:%04x", (uint16_t)vendor, (uint16_t)device);
    return model;
}

struct pci_name pci_driver_of(const char *function_path)
{
    AUTO_FREE char *link = xasprintf("%s/driver", function_path);
    AUTO_FREE char *path = realpath(link, NULL);
    struct pci_name driver = { "" };

    TEXT_COPY(driver.text, path ? basename(path) : "");
    return driver;
}

bool pci_has_driver(const char *root, const char *driver)
{
    AUTO_FREE char *drivers = xasprintf("%s/sys/bus/pci/drivers", root);

    return sysfs_exists(drivers, driver);
}

int pci_override_driver(const char *root, const char *address, const char *driver,
                        struct error *err)
{
    AUTO_FREE char *function = pci_function_path(root, address);

    if (sysfs_write(function, "driver_override", driver) == 0)
        return 0;
    return error_set_errno(err, "write the driver_override of %s", address);
}

int pci_bind(const char *root, const char *address, const char *driver, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/sys/bus/pci/drivers/%s", root, driver);

    if (sysfs_exists(path, address) || sysfs_write(path, "bind", address) == 0)
        return 0;
    return error_set_errno(err, "bind %s to %s", address, driver);
}

int pci_unbind(const char *root, const char *address, struct error *err)
{
    AUTO_FREE char *function = pci_function_path(root, address);

    if (!sysfs_exists(function, "driver") || sysfs_write(function, "driver/unbind", address) == 0)
        return 0;
    return error_set_errno(err, "unbind %s from its driver", address);
}

int pci_check_may_bind(const char *root, const char *driver, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/sys/bus/pci/drivers/%s/bind", root, driver);

    if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0)
        return 0;
    return error_set_errno(err, "that takes root, and in a container a writable /sys: %s", path);
}
