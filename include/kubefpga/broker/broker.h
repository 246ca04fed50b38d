/*
 * The one owner of a node's ports. It runs port_step() under its lock, and all that follows from a
 * step without it: jobs, saves and announcements each have threads of their own, so a store, disk
 * or card that hangs holds up only those who need it. Thread-safe.
 */
#pragma once

#include <kubefpga/base/caller.h>
#include <kubefpga/broker/locality.h>
#include <kubefpga/delivery/delivery.h>
#include <kubefpga/kube/events.h>
#include <kubefpga/port/step.h>

struct node_options {
    const char *name;
    enum node_mode mode; /* unless the Node's annotation says otherwise */
    const char *root;
    const char *state_directory;
    const char *const *regions; /* as given to fpga_override_regions() */
    size_t region_count;
    bool reload_between_namespaces;
    bool share_card_memory;
    bool allow_without_iommu;
    bool auto_reset;
    int64_t pool_rest_ms; /* how long a port is idle before a pool may load it */
};

/* What the broker, the front ends and the wiring share. It does not change once they run. */
struct node {
    struct node_options options;
    struct kube_client *client;
    const struct stop *stop;
    struct locality *locality;
    struct broker *broker;
    struct delivery *delivery;
    struct kube_events *events;

    /* The broker calls this on one thread, with the newest table, once there has been a survey. */
    void (*announce)(const struct port_table *table, void *context);
    /* Any thread may: the next survey should not wait for its time. */
    void (*survey_now)(void *context);
    void *context;
};

/*
 * Waits until no other agent has the state folder, and takes up what the last one knew. It borrows
 * `node`, and until the first step needs only its options and its stop.
 */
struct broker *broker_open(const struct node *node, struct error *err);

/* Turns away the starts that wait, and finishes the jobs. Nothing is announced afterwards. */
void broker_stop(struct broker *broker);

/* Stops it first if need be, and saves. */
void broker_close(struct broker *broker);
DEFINE_CLEANUP(struct broker *, broker_close)

/* Fills in the event's times. */
int broker_step(struct broker *broker, struct port_event event, struct error *err);

/* Take it before looking at anything that an event will report; see `since`. */
uint64_t broker_version(struct broker *broker);

enum node_mode broker_mode(struct broker *broker);
struct port_table broker_copy_table(struct broker *broker);

/* False if no port has an FpgaDevice of that name. */
bool broker_copy_port(struct broker *broker, const char *object_name, struct port *copy);

/*
 * The path of the very file that a prepared port was loaded from, which keeps its bytes while a pod
 * holds the port. NULL where the agent has no such file. The caller frees it.
 */
char *broker_loaded_file(struct broker *broker, const char *id);

/* Brings the ports up to date with sysfs. After a failure they stay as they were. */
int broker_scan(struct broker *broker, struct error *err);

/* In both, an error's code is an `enum reason`. */

int broker_reserve(struct broker *broker, const struct port_request *request,
                   const struct caller *caller, struct error *err);

/*
 * Claims the ports, and returns once the container may start. `since` is the version before the
 * claimant was made out. Work that is under way goes on after the deadline, and the next call
 * joins it.
 */
int broker_prepare(struct broker *broker, const struct port_request *request,
                   const struct claim *claim, uint64_t since, const struct caller *caller,
                   int64_t deadline_ms, struct error *err);
