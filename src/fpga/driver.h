/* What a folder below this one gives to card.c, whose table lists it. */
#pragma once

#include <kubefpga/fpga/card.h>
#include <kubefpga/fpga/clocks.h>

/* How the payload of an emulated bitstream begins. */
#define EMULATED_PAYLOAD_MARK "kubefpga-emulated"

/* The descriptors that keep others out. Releasing the hold closes them. */
struct fpga_hold {
    struct fpga_port port;
    int fds[FPGA_MAX_NODES];
    size_t fd_count;
    struct fpga_clocks former_clocks; /* if they have been changed under this hold */
};

struct reset_request {
    const struct fpga_driver *driver;
    const char *root;
    const char *card_id;
    const struct fpga_card *card; /* NULL if no driver is bound to it */
    const struct fpga_port *ports;
    size_t port_count;
};

/* Errors have the codes that card.h gives for the call of the same name. */
struct fpga_driver {
    const char *name;
    const char *vendor; /* in lower case */
    bool emulated;
    const void *variant; /* the folder's own */

    /* Adds its cards and ports, in any order. */
    int (*scan)(const struct fpga_driver *driver, const char *root, struct fpga_scan *scan,
                struct error *err);
    int (*identify)(const struct fpga_port *port, char afu_id[BITSTREAM_ID_SIZE],
                    struct error *err);
    struct fpga_access (*describe_access)(const struct fpga_port *port, bool manage_card);
    int (*hold)(struct fpga_hold *hold, struct error *err);
    /* Only for a port that hides its function, and once `identify` has succeeded. */
    int (*read_hidden_function)(struct fpga_hold *hold, char afu_id[BITSTREAM_ID_SIZE],
                                struct error *err);
    int (*set_up)(const char *root, const struct fpga_port *port, struct error *err);
    /* Fails unless the port can be loaded at all, and reads its interface ID afresh. */
    int (*check_load)(const struct fpga_port *port, char interface_id[BITSTREAM_ID_SIZE],
                      struct error *err);
    /* Optional: a card whose loads set their own clocks has none. */
    int (*set_clocks)(const struct fpga_port *port, struct fpga_clocks limits,
                      struct fpga_clock_report *report, struct error *err);
    /* In its place, where IDs alone do not tell: also fails unless the bitstream is for the port.
     */
    int (*check_fit)(const struct fpga_port *port, const struct bitstream *bitstream,
                     struct error *err);
    int (*load)(struct fpga_hold *hold, const struct bitstream *bitstream, struct error *err);
    int (*clear_memory)(struct fpga_hold *hold, struct error *err);
    /* Optional: just before the hold's descriptors are closed. */
    void (*release)(const struct fpga_hold *hold);

    /* Optional: whether a PCI function that no scan shows is a card of its own, with no driver
     * bound. */
    bool (*can_bind)(const struct fpga_driver *driver, const char *function_path);
    /* Keeps every process out as fpga_reset() promises. Its caller checks the result. */
    int (*reset)(const struct reset_request *request, struct error *err);
};

/* Ends with NULL. */
extern const struct fpga_driver *const fpga_drivers[];

extern const struct fpga_driver dfl_driver;
extern const struct fpga_driver intel_fpga_driver;
extern const struct fpga_driver xocl_driver;
extern const struct fpga_driver emulated_driver;
extern const struct fpga_driver emulated_alveo_driver;

/* Of the PCI function at that path in sysfs. */
enum fpga_iommu driver_read_iommu(const struct fpga_driver *driver, const char *function_path);

/* Sets the error's code, and returns -1. */
int driver_blame(enum fpga_load_failure failure, struct error *err);

/* Adds to the error that the port needs a reset, and how that is done. Returns -1. */
int driver_advise_reset(const struct fpga_port *port, struct error *err);

/* Says why a device node did not open, from errno, which becomes the code. Returns -1. */
int driver_explain_open_failure(const char *node_path, struct error *err);
