/* PCI functions and their drivers, below <root>/sys. */
#pragma once

#include <kubefpga/base/error.h>

/* The caller frees it. */
char *pci_function_path(const char *root, const char *address);

struct pci_name {
    char text[48];
};

/* Of the function at that path: its IDs as in 8086:09c4, and its driver. "" for none. */
struct pci_name pci_model_of(const char *function_path);
struct pci_name pci_driver_of(const char *function_path);

/* Whether the kernel has the driver loaded. */
bool pci_has_driver(const char *root, const char *driver);

/* From now on the function matches that driver, and no other. */
int pci_override_driver(const char *root, const char *address, const char *driver,
                        struct error *err);

/* Each succeeds where that is so already. Unbinding crashes DFL while a device of its is open. */
int pci_bind(const char *root, const char *address, const char *driver, struct error *err);
int pci_unbind(const char *root, const char *address, struct error *err);

/* Fails unless this process may bind functions to the driver. */
int pci_check_may_bind(const char *root, const char *driver, struct error *err);
