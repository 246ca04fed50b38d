/* Which devices can serve a mapping. The controller and the diagnoses all ask here. Pure. */
#pragma once

#include <kubefpga/objects/device.h>
#include <kubefpga/objects/rollout.h>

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

/* The mapping's build for the device's interface, or for its shell; or NULL. */
const struct mapping_build *device_build_of(const struct device *device,
                                            const struct mapping *mapping);

/* How near a device is to what a mapping asks for, whatever its state. */
enum match {
    MATCH_NOTHING,
    MATCH_INTERFACE, /* but its mode does not serve the mapping */
    MATCH_MODE,      /* but it is offered under another function */
    MATCH_ALL,
};

/*
 * Reads only interface_id, shell, node_mode, offered_function and, in mode dra, device_function(),
 * so one device can stand for all that share these. `whole_cards` is as for node_mode_serves().
 */
enum match device_match(const struct device *device, const struct mapping *mapping,
                        bool whole_cards);

/* The file that a function is loaded from. During a rollout, any of several will do. */
struct wanted_file {
    char interface_id[RESOURCE_INTERFACE_ID_SIZE];
    char afu_id[RESOURCE_AFU_ID_SIZE];
    bool declared;      /* by a Bitstream, so that no pod gets another build */
    bool is_named;      /* so that not even a file which was there before its Bitstream serves */
    size_t build_count; /* that pods may get */
    uint64_t report_keys[ROLLOUT_MAX_BUILDS];
};

/* The one that the IDs select. `declared` may be NULL for none. */
struct wanted_file wanted_file_of(const struct declarations *declared, const char *interface_id,
                                  const char *afu_id);

/* That of the Bitstream with this name. */
struct wanted_file wanted_file_named(const struct declarations *declared, const char *interface_id,
                                     const char *name);

bool wanted_file_equal(const struct wanted_file *a, const struct wanted_file *b);

enum file_state {
    FILE_UNKNOWN, /* nothing declares it, and the agent has not listed its store */
    FILE_PRESENT,
    FILE_AWAITED,
    FILE_UNDELIVERED, /* the last attempt failed, or the build has been rejected */
    FILE_ABSENT,      /* nothing declares it, and nobody has put it there */
};

/*
 * A node reports its files on one port of each interface. This is the one among its `ports` that
 * speaks for `device`; or the device itself, where that has a report of its own or none has.
 */
const struct device *device_reporter(const struct device *device, const struct device *const *ports,
                                     size_t count);

/* On the node of a device_reporter() that has the file's interface. */
enum file_state device_file(const struct device *reporter, const struct wanted_file *file);

/* Why it is FILE_UNDELIVERED. Borrowed from the device. */
const char *device_file_problem(const struct device *reporter, const struct wanted_file *file);
