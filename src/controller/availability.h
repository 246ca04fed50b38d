/* How many devices can serve a mapping, and if none can, why. Pure. */
#pragma once

#include "fleet.h"

#include <kubefpga/objects/condition.h>

/* A cluster's devices, counted in groups that serve the same mappings. It borrows from them. */
struct supply {
    struct supply_group *groups;
    size_t count;
    const struct survey *survey;
    const struct declarations *declared;
    bool claims;       /* Intel's names become claims */
    struct map staged; /* for each Bitstream that was asked about, the ports that have its file */
    const struct catalog_view *namespace;
};

/* Start from a supply that has only `survey`, `declared` and `claims`. */
void supply_add(struct supply *supply, const struct fleet_node *nodes, size_t count);
void supply_release(struct supply *supply);
#define AUTO_SUPPLY __attribute__((cleanup(supply_release)))

/* Whether a device's change can change the supply, other than by a reservation or a load. */
bool supply_differs(const struct device *before, const struct device *after);

/* Borrows the namespace whose mappings are asked about next. */
void supply_offer_to(struct supply *supply, const struct catalog_view *namespace);

struct availability {
    size_t devices;
    bool has_cards;             /* some device would serve it, were it sound and free to */
    struct condition condition; /* its message may be borrowed from the mapping */
};

struct availability availability_of(const struct mapping *mapping, struct supply *supply);
