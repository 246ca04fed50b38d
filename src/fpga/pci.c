#include "pci.h"

#include <kubefpga/base/sysfs.h>

#include <fcntl.h>
#include <unistd.h>

char *pci_function_path(const char *root, const char *address)
{
    return xasprintf("%s/sys/bus/pci/devices/%s", root, address);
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
