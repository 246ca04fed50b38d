/* How many devices can serve a mapping, and if none can, why. Pure. */
#pragma once

#include <kubefpga/base/map.h>
#include <kubefpga/mapping/mapping.h>
#include <kubefpga/objects/condition.h>

/* All of an FpgaDevice that counts here. It has no padding or pointer, so memcmp() compares it. */
struct supply_port {
    char card[320]; /* its node and PCI address */
    char interface_id[RESOURCE_INTERFACE_ID_SIZE];
    char afu_id[RESOURCE_AFU_ID_SIZE]; /* "" unless the mode is af, since it can then be changed */
    char mode[16];
    bool usable;
};

/* The caller frees it. */
struct supply_port *supply_port_from_json(const json_t *device);

/* The ports of a cluster, counted. Start from `{ 0 }`. */
struct supply {
    struct map tallies;
    struct map cards;
};

void supply_add(struct supply *supply, const struct supply_port *port);
void supply_release(struct supply *supply);

struct availability {
    size_t devices;
    struct condition condition; /* its message may be borrowed from the mapping */
};

/* What else the mapping's namespace has. */
struct neighbours {
    bool same_name;   /* a mapping of the other kind */
    bool whole_cards; /* an FpgaRegion for the same interface */
};

struct availability availability_of(const struct mapping *mapping, struct neighbours neighbours,
                                    const struct supply *supply);
