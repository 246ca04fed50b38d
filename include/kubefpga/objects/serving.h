/* Which devices can serve a mapping. The controller and the diagnoses all ask here. Pure. */
#pragma once

#include <kubefpga/objects/device.h>

/*
 * Whether a Node's Ready condition is False or Unknown. Its agent may then be unable to say what
 * has become of its devices. A Node that is not known, NULL, is not down: deleting one deletes its
 * devices.
 */
bool node_is_down(const json_t *node);

enum device_state device_state(const struct device *device, bool node_down);

/* A pod can get it, once it is free. A move is too short to count against it. */
bool device_state_serves(enum device_state state);

/* Its agent can load it, as for a pool, which may be what gives it a name. */
bool device_state_loads(enum device_state state);

/* What kubelet hands out as one device: a port, or every port of a whole card. */
struct unit {
    const struct device *port; /* the first of those in the worst state */
    enum device_state state;
    bool held;
};

/* Groups one node's ports. `units` needs room for one a port. Returns how many there are. */
size_t units_of_node(const struct device *const *ports, size_t count, bool node_down,
                     struct unit *units);

/* How near a device is to what a mapping asks for, whatever its state. */
enum match {
    MATCH_NOTHING,
    MATCH_INTERFACE, /* but its mode does not serve the mapping */
    MATCH_MODE,      /* but it is offered under another function */
    MATCH_ALL,
};

/*
 * Reads only interface_id, node_mode and offered_function, so one device can stand for all that
 * share these. `whole_cards` is as for node_mode_serves().
 */
enum match device_match(const struct device *device, const struct mapping *mapping,
                        bool whole_cards);
