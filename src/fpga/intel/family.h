/* What Intel's two kernel drivers and the emulated one share, and where they differ. */
#pragma once

#include "../driver.h"
#include "vfio.h"

#include <kubefpga/base/sysfs.h>
#include <kubefpga/fpga/intel.h>

/* A folder beside the FME. It marks the card as emulated, and holds the files that steer it. */
#define EMULATED_CONTROLS "emulated"

/* Every read from a PCIe device that has stopped answering gives all ones. */
#define DEAD_ID "ffffffffffffffffffffffffffffffff"

enum {
    INTEL_MAX_PORTS = 4, /* a port's number has two bits */
};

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

/* A device below the FME that loads need, and what it has once its kernel module drives it. */
struct fme_part {
    const char *pattern;
    const char *proof;
    const char *module;
};

/* Where a driver keeps things in sysfs. */
struct layout {
    const char *class_name; /* under sys/class, and under a PCI function */
    const char *fme_pattern;
    const char *port_pattern;
    const char *fme_module;
    const char *port_module;
    const char *port_driver; /* under sys/bus/platform/drivers */
    /* Below the FME: */
    const struct fme_part *parts; /* ends with `{ 0 }`; may be NULL */
    const char *interface_id_pattern;
    const char *fme_errors;
    const char *manager_pattern; /* NULL where a failed load does not leave the port disabled */
    void (*read_sensors)(const char *fme_path, struct fpga_port *port);
};

/* Its operations fail with -1 and errno, as system calls do. */
struct variant {
    const struct layout *layout;
    const char *pci_driver; /* the kernel's name for it; NULL for an emulated card */

    int (*read_afu_id)(const struct fpga_port *port, struct attribute *value);
    /* Both return a descriptor. The port is opened exclusively. */
    int (*open_port)(const struct fpga_port *port);
    int (*open_fme)(const struct fpga_card *fme);
    int (*clear_port_errors)(const struct fpga_port *port, const char *bits);
    /* Sets the load_status bits that the hardware reports. */
    int (*load)(const struct load_request *request, uint64_t *status);
    /* NULL on a real card. In place of writing settings to the frequency file in that folder. */
    int (*emulate_pll)(const char *folder, struct fpga_clocks clocks);
    /* NULL without SR-IOV. */
    int (*release_port)(int fme_fd, int number);
    int (*assign_port)(int fme_fd, int number);

    const struct vfio_operations *vfio; /* NULL where no port hides its function */
};

extern const struct layout dfl_layout;

static inline const struct variant *variant_of(const struct fpga_driver *driver)
{
    return driver->variant;
}

/* dfl.c. The load_status bits that the FPGA manager's `status` shows, and the other way round. */
uint64_t dfl_read_load_status(const struct fpga_card *fme);
void dfl_format_load_status(uint64_t status, struct buffer *lines);

/* discover.c */
int intel_scan(const struct fpga_driver *driver, const char *root, struct fpga_scan *scan,
               struct error *err);

/* state.c. The code of a dead card's error is ENODEV. */
void intel_read_state(const char *root, struct fpga_port *port);
bool intel_is_driven(const char *device_path); /* a port's or an FME's */
bool intel_is_behind_virtual_function(const struct fpga_port *port);
bool intel_has_failed_behind_virtual_function(const struct fpga_port *port); /* its card has */
int intel_read_afu_id_file(const struct fpga_port *port, struct attribute *value);
int intel_identify(const struct fpga_port *port, char afu_id[BITSTREAM_ID_SIZE], struct error *err);
int intel_read_interface(const struct fpga_port *port, char interface_id[BITSTREAM_ID_SIZE],
                         struct error *err);
bool intel_port_is_gone(const struct fpga_port *port);

/* hwmon.c. Sets the port's temperature, thresholds and power, where the card has them. */
void hwmon_read_sensors(const char *fme_path, struct fpga_port *port);

/* clocks.c */
int intel_set_clocks(const struct fpga_port *port, struct fpga_clocks limits,
                     struct fpga_clock_report *report, struct error *err);

/* memory.c */
enum fpga_memory intel_read_memory(const struct fpga_port *port);
int intel_check_memory(const struct fpga_port *port, struct error *err); /* its calibration */
int intel_clear_memory(struct fpga_hold *hold, struct error *err);

/* load.c */
int intel_open_port_node(const struct fpga_port *port);
int intel_open_fme_node(const struct fpga_card *fme);
struct fpga_access intel_describe_access(const struct fpga_port *port, bool manage_card);
int intel_hold(struct fpga_hold *hold, struct error *err);
int intel_check_load(const struct fpga_port *port, char interface_id[BITSTREAM_ID_SIZE],
                     struct error *err);
int intel_load(struct fpga_hold *hold, const struct bitstream *bitstream, struct error *err);

/* region.c */
int region_read_function(struct fpga_hold *hold, char afu_id[BITSTREAM_ID_SIZE], struct error *err);
int region_set_up(const char *root, const struct fpga_port *port, struct error *err);

/* reset.c */
bool intel_can_bind(const struct fpga_driver *driver, const char *function_path);
int intel_reset(const struct reset_request *request, struct error *err);

/* The entries of an fpga_driver that no variant changes. */
#define INTEL_OPERATIONS                                                                           \
    .scan = intel_scan, .identify = intel_identify, .hold = intel_hold,                            \
    .read_hidden_function = region_read_function, .set_up = region_set_up,                         \
    .check_load = intel_check_load, .set_clocks = intel_set_clocks, .load = intel_load,            \
    .clear_memory = intel_clear_memory
