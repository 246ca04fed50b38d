/* PCI functions and their drivers, below <root>/sys. */
#pragma once

#include <kubefpga/base/error.h>

/* The caller frees it. */
char *pci_function_path(const char *root, const char *address);

/* Each succeeds where that is so already. Unbinding crashes DFL while a device of its is open. */
int pci_bind(const char *root, const char *address, const char *driver, struct error *err);
int pci_unbind(const char *root, const char *address, struct error *err);

/* Fails unless this process may bind functions to the driver. */
int pci_check_may_bind(const char *root, const char *driver, struct error *err);
