/*
 * Any vendor's cards: finding, loading and resetting them. A port is what one load replaces.
 * Every function is thread-safe, but a hold is for one thread at a time.
 */
#pragma once

#include <kubefpga/bitstream/bitstream.h>

enum {
    FPGA_NAME_SIZE = 48,
    FPGA_PATH_SIZE = 640,
    FPGA_REASON_SIZE = 320,
    FPGA_MAX_REGISTERS = 8,
    FPGA_MAX_FUNCTIONS = 8,                  /* PCI functions of one region */
    FPGA_MAX_NODES = FPGA_MAX_FUNCTIONS + 2, /* of one port */
};

/* The AFU ID of a port that holds no function. */
#define FPGA_BLANK_ID "00000000000000000000000000000000"

struct fpga_driver;

struct fpga_reading {
    bool known;
    double value;
};

struct fpga_register {
    const char *name; /* static */
    bool known;
    uint64_t bits;
};

/* What keeps a port's function to the memory that its driver maps for it. */
enum fpga_iommu {
    FPGA_IOMMU_NOT_NEEDED, /* an emulated port */
    FPGA_IOMMU_TRANSLATING,
    FPGA_IOMMU_MISSING,
    FPGA_IOMMU_IDENTITY, /* it passes every address through */
    FPGA_IOMMU_UNKNOWN,  /* the kernel does not say which of the two it does */
};

/* A card's own memory. All of its ports share it, and a load leaves it as it was. */
enum fpga_memory {
    FPGA_MEMORY_NONE,
    FPGA_MEMORY_CLEARABLE,
    FPGA_MEMORY_UNCLEARABLE, /* also where sysfs cannot tell whether there is any */
};

/* The device through which a whole card is managed. Where a port has none, every text is "". */
struct fpga_card {
    char id[FPGA_NAME_SIZE];   /* its PCI address */
    char name[FPGA_NAME_SIZE]; /* the kernel's */
    char node_path[FPGA_PATH_SIZE];
    char sysfs_path[FPGA_PATH_SIZE];
    const struct fpga_driver *driver;
    char notice[FPGA_REASON_SIZE]; /* in a scan's `cards`: why some of its ports are not listed */
};

/* A PCI function that a load replaces along with its port, and that is used through VFIO. */
struct fpga_function {
    char name[8];     /* such as vf0 or pf1 */
    char address[24]; /* "" until it is created */
    int group;        /* its IOMMU group, or -1 */
};

/* The static logic of an Alveo card. Other cards have none, and so no name. */
struct fpga_shell {
    char name[64 + 1];  /* such as xilinx_u55c_gen3x16_xdma_base_3 */
    uint64_t timestamp; /* of an old shell; else 0 */
    /* All that it takes files for, a line each. The port's interface ID is the first. */
    char interfaces[4 * BITSTREAM_ID_SIZE];
};

/* Plain data: copy it freely. Paths include the root. What is not known is "". */
struct fpga_port {
    char id[FPGA_NAME_SIZE];          /* such as 0000:05:00.0-0 */
    char pci_address[FPGA_NAME_SIZE]; /* with SR-IOV, the virtual function's */
    char model[16];                   /* that function's PCI IDs, such as 8086:09c4 */
    char pcie_root[16];               /* such as pci0000:00 */
    int number;
    const struct fpga_driver *driver;
    char name[FPGA_NAME_SIZE]; /* the kernel's */
    char node_path[FPGA_PATH_SIZE];
    char dma_node_name[FPGA_NAME_SIZE]; /* in /dev/xfpga, on an Alveo's QDMA shell */
    char sysfs_path[FPGA_PATH_SIZE];
    char class_path[FPGA_PATH_SIZE]; /* the link under sys/class that led to it */
    struct fpga_card card;

    char interface_id[BITSTREAM_ID_SIZE];
    char afu_id[BITSTREAM_ID_SIZE];

    /*
     * As on OFS: the accelerator is behind `functions`, and reading its AFU ID resets it. So that
     * takes a hold, and a scan leaves `afu_id` empty, which is no fault.
     */
    bool hides_function;
    struct fpga_function functions[FPGA_MAX_FUNCTIONS]; /* none where the region is not known */
    size_t function_count;

    /* As on Alveo. */
    bool needs_claims;      /* the device plugin has no name for it */
    bool holder_can_load;   /* any file, and under any AFU ID */
    bool clears_by_loading; /* clearing its memory replaces its function */
    struct fpga_shell shell;

    bool healthy;
    bool needs_setup;              /* it is unhealthy until fpga_setup() */
    bool setup_replaces_functions; /* which then takes away those that the card has */
    bool memory_has_failed;        /* it is unhealthy, though it answers */
    bool needs_reset;              /* it is unhealthy until fpga_reset() */
    bool busy;                     /* it shows no AFU ID while its card is being loaded */
    bool card_is_loading;          /* which can hide that the port needs a reset */
    bool has_fatal_error;          /* its card reports one now */
    char reason[FPGA_REASON_SIZE]; /* why it is unhealthy or busy */

    /* Neither bears on its health. */
    enum fpga_iommu iommu;
    enum fpga_memory memory;

    char serial[FPGA_NAME_SIZE];
    int link_width; /* in PCIe lanes; 0 where it is not known */
    int max_link_width;
    int numa_node; /* -1 for none */
    struct fpga_reading celsius;
    struct fpga_reading warning_celsius; /* the card's own thresholds for that sensor */
    struct fpga_reading critical_celsius;
    struct fpga_reading watts; /* of the board, or else of the FPGA */
    bool throttled;
    struct fpga_register errors[FPGA_MAX_REGISTERS]; /* some may be unknown during a load */
    size_t error_count;
};

const char *fpga_driver_name(const struct fpga_driver *driver);
const char *fpga_driver_vendor(const struct fpga_driver *driver);
bool fpga_is_emulated(const struct fpga_port *port);

/* NULL unless the port's function can reach all of the node's memory. Else why, and the remedy. */
const char *fpga_iommu_problem(enum fpga_iommu iommu);

/* Start from `{ 0 }`. Ports are in order of PCI address and number, and cards of ID. */
struct fpga_scan {
    struct fpga_port *ports;
    size_t port_count;
    struct fpga_card *cards;
    size_t card_count;
};

/*
 * Says which functions are in the region of each interface, in place of the table of reference
 * images. A text is INTERFACE_ID=FUNCTION,..., where vfN is a virtual function of the card's first
 * physical one, and pfN another physical one. It holds for the whole process, and replaces the last
 * call's. Unlike the rest it is not thread-safe: call it before any thread scans.
 */
int fpga_override_regions(const char *const *texts, size_t count, struct error *err);

/*
 * Replaces `scan` with what is under <root>/sys. It opens no port, since closing one resets it.
 * A machine with no FPGA driver has no ports, and a faulty port is listed with its reason. A scan
 * that could not look, for want of descriptors say, fails and says nothing of any card.
 */
int fpga_scan(const char *root, struct fpga_scan *scan, struct error *err);

void fpga_scan_release(struct fpga_scan *scan);
#define AUTO_FPGA_SCAN __attribute__((cleanup(fpga_scan_release)))

/* By ID, kernel name or the path of its device node. Borrowed from the scan, or NULL. */
const struct fpga_port *fpga_scan_find_port(const struct fpga_scan *scan, const char *name);
const struct fpga_card *fpga_scan_find_card(const struct fpga_scan *scan, const char *name);

/*
 * Reads it afresh. The code is EBUSY for a busy port, ESHUTDOWN for one that is disabled until its
 * card is reset, and ENODEV for one that is dead or gone. It opens nothing, so a port that hides
 * its function fails likewise, but otherwise gives "".
 */
int fpga_identify(const struct fpga_port *port, char afu_id[BITSTREAM_ID_SIZE], struct error *err);

struct fpga_binding {
    char host_path[FPGA_PATH_SIZE];
    char container_path[2 * FPGA_NAME_SIZE];
};

/* What a container needs to use a port. */
struct fpga_access {
    struct fpga_binding nodes[FPGA_MAX_NODES]; /* the port's own comes first */
    size_t node_count;
    struct fpga_binding read_only_mount; /* none while its paths are "" */
};

/*
 * With `manage_card`, it may also load the card itself, but never that of a port that hides its
 * function. Pure.
 */
struct fpga_access fpga_describe_access(const struct fpga_port *port, bool manage_card);

/*
 * A port that is open exclusively, with the IOMMU groups of its functions: nobody else has one of
 * them open, and nobody can open it.
 */
struct fpga_hold;

/*
 * Tries once, and copies `port`. Returns NULL on failure, with code EBUSY if it is in use. Such a
 * refusal resets nothing.
 */
struct fpga_hold *fpga_hold(const struct fpga_port *port, struct error *err);

/* As fpga_identify(), but it also reads a hidden function, which takes some tenths of a second. */
int fpga_identify_held(struct fpga_hold *hold, char afu_id[BITSTREAM_ID_SIZE], struct error *err);

/* The kernel resets the accelerator, which keeps its function. */
void fpga_release(struct fpga_hold *hold);
DEFINE_CLEANUP(struct fpga_hold *, fpga_release)

/* For after a release: fails if the port missed that reset, and so is disabled. */
int fpga_check_released(const struct fpga_port *port, struct error *err);

/* The code of a failed load. Only after FPGA_LOAD_REFUSED does the port need no reset. */
enum fpga_load_failure {
    FPGA_LOAD_REFUSED = 1000, /* for what is in the way, or does not fit */
    FPGA_LOAD_FILE_FAULT,     /* the file is the likely cause: try it on no other card */
    FPGA_LOAD_CARD_FAULT,     /* or the card does not say which of the two */
    FPGA_LOAD_CARD_HUNG,      /* from before, which says nothing of the file */
};

/* For a dry run: that the port answers, and that the bitstream is for it. It needs no hold. */
int fpga_check_load(const struct fpga_port *port, const struct bitstream *bitstream,
                    struct error *err);

/*
 * Checks as above, loads, and reads the AFU ID back. It blocks for seconds and cannot be
 * interrupted; the ports of one card take turns. The error's text says what to do.
 */
int fpga_load(struct fpga_hold *hold, const struct bitstream *bitstream, struct error *err);

/*
 * Zeroes all memory of a card that has FPGA_MEMORY_CLEARABLE, and fails on any other. The caller
 * holds every port of the card. It blocks for up to five seconds a bank. Where that takes a load,
 * a failure may have a load's code.
 */
int fpga_clear_memory(struct fpga_hold *hold, struct error *err);

/*
 * Resets the card that has this ID, with all of its ports, and fails unless they come back healthy.
 * It also finishes a reset that was cut short. A port keeps its function, unless a failed load has
 * destroyed that, but may get another kernel name. The card's memory stays as it is.
 *
 * No process of any namespace has one of the card's devices open meanwhile. If one has, or if the
 * machine's last reset is still under way, the code is EBUSY and the card is as it was.
 */
int fpga_reset(const char *root, const char *card_id, struct error *err);

/*
 * Creates the functions of the card's regions and binds them to vfio-pci, as far as they lack that.
 * fpga_reset() does so too. It takes nothing from a process: the code is EBUSY if one is in the
 * way, or while a reset or another set-up is under way. The error's text says what to do.
 */
int fpga_setup(const char *root, const char *card_id, struct error *err);

/* How a person resets a card or sets it up, as formats for its ID. */
#define FPGA_RESET_COMMAND "`kubefpga reset --device %s`"
#define FPGA_SETUP_COMMAND "`kubefpga setup --device %s`"
