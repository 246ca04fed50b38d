/* What a folder below this one gives to card.c, whose table lists it. */
#pragma once

#include <kubefpga/fpga/card.h>

/* How the payload of an emulated bitstream begins. */
#define EMULATED_PAYLOAD_MARK "kubefpga-emulated"

/* The descriptors that keep others out. Releasing the hold closes them. */
struct fpga_hold {
    struct fpga_port port;
    int fds[FPGA_MAX_NODES];
    size_t fd_count;
};

/* Errors have the codes that card.h gives for the call of the same name. */
struct fpga_driver {
    const char *name;
    bool emulated;
    const void *variant; /* the folder's own */

    /* Adds its cards and ports, in any order. */
    int (*scan)(const struct fpga_driver *driver, const char *root, struct fpga_scan *scan,
                struct error *err);
    int (*identify)(const struct fpga_port *port, char afu_id[BITSTREAM_ID_SIZE],
                    struct error *err);
    struct fpga_access (*describe_access)(const struct fpga_port *port, bool manage_card);
    int (*hold)(struct fpga_hold *hold, struct error *err);
    /* Fails unless the port can be loaded at all, and reads its interface ID afresh. */
    int (*check_load)(const struct fpga_port *port, char interface_id[BITSTREAM_ID_SIZE],
                      struct error *err);
    int (*load)(struct fpga_hold *hold, const struct bitstream *bitstream, struct error *err);
    int (*clear_memory)(const struct fpga_port *port, struct error *err);
    /* How to revive the port, as a command to a person. The caller frees it. */
    char *(*reset_advice)(const struct fpga_port *port);
};

extern const struct fpga_driver dfl_driver;
extern const struct fpga_driver intel_fpga_driver;
extern const struct fpga_driver emulated_driver;

/* Of the PCI function at that path in sysfs. */
enum fpga_iommu driver_read_iommu(const struct fpga_driver *driver, const char *function_path);

/* Both set the error's code and return -1. The second adds "<state>: <reset advice>" to it. */
int driver_blame(enum fpga_load_failure failure, struct error *err);
int driver_blame_with_advice(enum fpga_load_failure failure, const struct fpga_port *port,
                             const char *state, struct error *err);

/* Says why a device node did not open, from errno, which becomes the code. Returns -1. */
int driver_explain_open_failure(const char *node_path, struct error *err);
