/*
 * How a node hands out its ports. Pure.
 *
 * Ask a mode's traits, or switch over the modes without a default, and do not compare with one
 * mode: the compiler then lists every place that a new mode touches.
 */
#pragma once

#include <kubefpga/mapping/mapping.h>

enum node_mode {
    NODE_MODE_NONE, /* not known yet; it has no trait and serves nothing */
    NODE_MODE_AF,
    NODE_MODE_REGION,
    NODE_MODE_REGIONDEVEL,
    NODE_MODE_DRA,
};

struct mode_traits {
    const char *name;    /* "" for none */
    bool names_function; /* a port is offered under its function, not its interface */
    bool whole_card;     /* a pod gets every port of the card, and may load them itself */
    bool joins_pools;    /* an idle port may be loaded for an FpgaPool */
    bool warm_labels;    /* the node's labels draw pods to what its idle ports hold */
    bool by_claims;      /* ports go to ResourceClaims, and not through the device plugin */
};

struct mode_traits node_mode_traits(enum node_mode mode);
const char *node_mode_name(enum node_mode mode);

/* NODE_MODE_NONE for anything but a mode's name, also for NULL. */
enum node_mode node_mode_parse(const char *name);

/* `whole_cards`: whether the mapping's namespace has an FpgaRegion for the interface. */
bool node_mode_serves(enum node_mode mode, enum mapping_mode wanted, bool whole_cards);
