/* All that differs between the drivers. Operations fail with -1 and errno, as system calls do. */
#pragma once

#include "sysfs.h"

#include <kubefpga/fpga/scan.h>

/* The bits of the hardware's status register after a load. */
enum load_status {
    LOAD_STATUS_OPERATION = 1 << 0,
    LOAD_STATUS_CRC = 1 << 1,
    LOAD_STATUS_INCOMPATIBLE = 1 << 2,
    LOAD_STATUS_PROTOCOL = 1 << 3,
    LOAD_STATUS_OVERFLOW = 1 << 4,
    LOAD_STATUS_TIMEOUT = 1 << 5,
    LOAD_STATUS_SECURE_LOAD = 1 << 6,
};

struct load_request {
    const struct fpga_port *port;
    int fme_fd;
    const uint8_t *payload;
    size_t payload_size;
};

/* Where a driver keeps things in sysfs. */
struct layout {
    const char *class_name; /* under sys/class, and under a PCI function */
    const char *fme_pattern;
    const char *port_pattern;
    /* Below the FME: */
    const char *interface_id_pattern;
    const char *fme_errors;
    const char *manager_pattern; /* NULL where a failed load does not leave the port disabled */
    void (*read_sensors)(const char *fme_path, struct fpga_port *port);
};

struct driver {
    const char *name;
    const struct layout *layout;
    const char *pci_driver; /* the kernel's name for it; NULL for an emulated card */

    int (*read_afu_id)(const struct fpga_port *port, struct attribute *value);
    /* Both return a descriptor. The port is opened exclusively. */
    int (*open_port)(const struct fpga_port *port);
    int (*open_fme)(const struct fpga_fme *fme);
    int (*clear_port_errors)(const struct fpga_port *port, const char *bits);
    /* Sets the load_status bits that the hardware reports. */
    int (*load)(const struct load_request *request, uint64_t *status);
    /* NULL without SR-IOV. */
    int (*release_port)(int fme_fd, int number);
    int (*assign_port)(int fme_fd, int number);
};

extern const struct layout dfl_layout;
extern const struct layout intel_fpga_layout;

extern const struct driver dfl_driver;
extern const struct driver intel_fpga_driver;
extern const struct driver emulated_driver;

const struct driver *driver_for(enum fpga_driver driver);

/* What the two kernel drivers do alike. */
int driver_read_afu_id(const struct fpga_port *port, struct attribute *value);
int driver_open_port(const struct fpga_port *port);
int driver_open_fme(const struct fpga_fme *fme);
