/* Where a PCI device sits, reduced to what decides the class of a path. Pure. */
#pragma once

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

enum topology_path topology_path_between(const struct topology_place *a,
                                         const struct topology_place *b);

/* "LOC", "PIX", "PXB", "PHB" or "SYS". */
const char *topology_path_name(enum topology_path path);
