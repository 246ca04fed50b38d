/*
 * A node's NUMA nodes, PCIe switches, FPGAs, GPUs and NICs, by the rules of NCCL and RCCL.
 * A model never changes once it is made, so threads may share one.
 */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/base/error.h>

enum {
    TOPOLOGY_MAX_FILE_BYTES = 1 << 20,
    TOPOLOGY_MAX_DEPTH = 32,
    TOPOLOGY_MAX_ELEMENTS = 8192,
    TOPOLOGY_MAX_DEVICES = 512,
};

/* The `version` of a file. Each library accepts only its own. */
enum topology_version {
    TOPOLOGY_NCCL = 1,
    TOPOLOGY_RCCL = 2,
};

enum topology_kind {
    TOPOLOGY_FPGA,
    TOPOLOGY_GPU,
    TOPOLOGY_NIC,
    TOPOLOGY_OTHER,
};

/* NCCL's classes, best first. */
enum topology_path {
    TOPOLOGY_LOC, /* the same device */
    TOPOLOGY_PIX, /* through one switch */
    TOPOLOGY_PXB, /* through several switches */
    TOPOLOGY_PHB, /* through a NUMA node's host bridge */
    TOPOLOGY_SYS, /* between NUMA nodes */
};

/*
 * Names the device, its switch, its top switch and its NUMA node, each by a number. Two devices
 * are no further apart than a class if they agree in groups[class] and in all that follow.
 */
struct topology_place {
    int groups[TOPOLOGY_SYS];
};

/* Its texts belong to the model, and are "" where they are not known. */
struct topology_device {
    const char *bus_id;
    const char *name;     /* a NIC's first interface */
    const char *affinity; /* its NUMA node's CPUs, in the form of sysfs' cpumap */
    enum topology_kind kind;
    int numa_node; /* -1 where it is not known */
    struct topology_place place;
};

enum topology_link_type {
    TOPOLOGY_XGMI,
    TOPOLOGY_NVLINK,
    TOPOLOGY_NVSWITCH, /* NVLinks that end at a switch */
};

/* One for each pair, whichever of its ends declare it. `to` need not be among the devices. */
struct topology_link {
    enum topology_link_type type;
    const char *from;
    const char *to;
    int count;
};

struct topology_devices {
    struct topology_device *items;
    size_t count;
};

struct topology {
    enum topology_version version;   /* its file's; from sysfs, RCCL's if there is an AMD GPU */
    struct topology_devices devices; /* in order of kind, then of bus ID */
    struct topology_devices virtual_nics; /* those that a file gives no bus ID */
    struct topology_link *links;
    size_t link_count;
    struct element *system; /* private */
};

/* These three return NULL on failure. A file's errors start with its name, and a line if known. */
struct topology *topology_parse(const char *name, const char *bytes, size_t length,
                                struct error *err);

/* "-" is standard input. */
struct topology *topology_read_file(const char *path, struct error *err);

/*
 * Finds the FPGAs, GPUs and NICs under <root>/sys. `skeleton`, which may be NULL, decides the place
 * of all that it lists, and sysfs fills in the attributes that it lacks.
 */
struct topology *topology_discover(const char *root, const struct topology *skeleton,
                                   struct error *err);

void topology_free(struct topology *topology);
DEFINE_CLEANUP(struct topology *, topology_free)

/* Both return what belongs to the model, or NULL. Among equally near devices, the first wins. */
const struct topology_device *topology_find(const struct topology *topology, const char *bus_id);
const struct topology_device *topology_nearest(const struct topology *topology,
                                               const struct topology_device *from,
                                               enum topology_kind kind);

enum topology_path topology_path_between(const struct topology_place *a,
                                         const struct topology_place *b);

/* "LOC", "PIX", "PXB", "PHB" or "SYS". */
const char *topology_path_name(enum topology_path path);

/* "fpga", "gpu", "nic" or "other". */
const char *topology_kind_name(enum topology_kind kind);

/* "xgmi", "nvlink" or "nvswitch". */
const char *topology_link_type_name(enum topology_link_type type);

/*
 * Appends a file that the version's library can parse. An attribute that it could not, and that
 * the model does not need, is left out with a line in `notes`. Anything else too large fails.
 */
int topology_write_xml(const struct topology *topology, enum topology_version version,
                       struct buffer *out, struct buffer *notes, struct error *err);

/* Appends the tree and the GPUs' links, for Graphviz. */
void topology_write_dot(const struct topology *topology, struct buffer *out);
