/* Finds FPGA ports through sysfs alone, since closing a port resets it. Thread-safe. */
#pragma once

#include <kubefpga/bitstream/id.h>

enum {
    FPGA_NAME_SIZE = 48,
    FPGA_PATH_SIZE = 640,
};

enum fpga_driver {
    FPGA_DRIVER_DFL,
    FPGA_DRIVER_INTEL_FPGA,
    FPGA_DRIVER_EMULATED,
};

/* The port's error register, then those of its management engine (FME). */
enum fpga_error_source {
    FPGA_ERRORS_PORT,
    FPGA_ERRORS_FME,
    FPGA_ERRORS_PCIE0,
    FPGA_ERRORS_PCIE1,
    FPGA_ERRORS_NONFATAL,
    FPGA_ERRORS_CATFATAL,
    FPGA_ERROR_SOURCES,
};

struct fpga_reading {
    bool known;
    double value;
};

struct fpga_register {
    bool known;
    uint64_t bits;
};

/* A card's management engine. Where a port has none, every text is "". */
struct fpga_fme {
    char pci_address[FPGA_NAME_SIZE]; /* names the card: its ports share it */
    char name[FPGA_NAME_SIZE];        /* the kernel's, such as dfl-fme.0 */
    char node_path[FPGA_PATH_SIZE];
    char sysfs_path[FPGA_PATH_SIZE];
    enum fpga_driver driver;
};

/* Plain data: copy it freely. Paths include the root. What is not known is "". */
struct fpga_port {
    char id[FPGA_NAME_SIZE];          /* such as 0000:05:00.0-0 */
    char pci_address[FPGA_NAME_SIZE]; /* with SR-IOV, the virtual function's */
    int number;
    enum fpga_driver driver;
    char name[FPGA_NAME_SIZE]; /* the kernel's, such as dfl-port.0 */
    char node_path[FPGA_PATH_SIZE];
    /* The folder of its attributes. An emulated port's can be mounted: afu_id follows loads. */
    char sysfs_path[FPGA_PATH_SIZE];
    char class_path[FPGA_PATH_SIZE]; /* the link under sys/class that led to it */
    struct fpga_fme fme;

    char interface_id[BITSTREAM_ID_SIZE];
    char afu_id[BITSTREAM_ID_SIZE];

    /*
     * afu_id answers EBUSY: the port is being loaded, or a failed load left it disabled. A busy
     * port is healthy unless the driver reports that the card's last load failed.
     */
    bool busy;
    bool healthy;
    char reason[320]; /* why it is unhealthy or busy */

    int numa_node; /* -1 for none */
    struct fpga_reading celsius;
    struct fpga_reading watts;
    bool throttled;
    struct fpga_register errors[FPGA_ERROR_SOURCES]; /* the FME's are unknown during a load */
};

/* Start from `{ 0 }`. Ports are in order of PCI address and number, FMEs of PCI address. */
struct fpga_scan {
    struct fpga_port *ports;
    size_t port_count;
    struct fpga_fme *fmes;
    size_t fme_count;
};

/*
 * Replaces `scan` with what is under <root>/sys. A machine with no FPGA driver has no ports, and a
 * faulty port is listed with its reason: it fails only where a class folder cannot be listed.
 */
int fpga_scan(const char *root, struct fpga_scan *scan, struct error *err);

void fpga_scan_release(struct fpga_scan *scan);
#define AUTO_FPGA_SCAN __attribute__((cleanup(fpga_scan_release)))

/* By ID, kernel name or the path of its device node. Borrowed from the scan, or NULL. */
const struct fpga_port *fpga_scan_find_port(const struct fpga_scan *scan, const char *name);
const struct fpga_fme *fpga_scan_find_fme(const struct fpga_scan *scan, const char *name);

/* Reads it afresh. The code is EBUSY for a busy port, and ENODEV for one that is dead or gone. */
int fpga_port_read_afu_id(const struct fpga_port *port, char afu_id[BITSTREAM_ID_SIZE],
                          struct error *err);

int fpga_fme_read_interface_id(const struct fpga_fme *fme, char interface_id[BITSTREAM_ID_SIZE],
                               struct error *err);

/* The first line of a file below a port's or an FME's sysfs_path, or "". The caller frees it. */
char *fpga_read_attribute(const char *sysfs_path, const char *name);

/* Put before an attribute's name, it leads from there to the PCI function's attributes. */
#define FPGA_PCI_FUNCTION "../../../"

/* "dfl", "intel-fpga" or "emulated". */
const char *fpga_driver_name(enum fpga_driver driver);

/* "port", "fme", "pcie0", "pcie1", "nonfatal" or "catfatal". */
const char *fpga_error_source_name(enum fpga_error_source source);
