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

struct broker_options {
    const char *node_name;
    const char *root;
    const char *state_directory;
    bool reload_between_namespaces;
    int64_t pool_rest_ms;
    const struct stop *stop;
};

/* What the broker works with, and whom it tells. Neither callback is called under a lock. */
struct broker_links {
    struct delivery *delivery;
    struct locality *locality;
    struct kube_events *events;
    /* On one thread, with the newest table, after steps that others may have to show. */
    void (*announce)(const struct port_table *table, void *context);
    /* On any thread: the next survey should not wait for its time. */
    void (*survey_now)(void *context);
    void *context;
};

struct broker;

/* Waits until no other agent has the state folder, and takes up what the last one knew. */
struct broker *broker_open(const struct broker_options *options, struct error *err);

/* Call it before any step. */
void broker_start(struct broker *broker, const struct broker_links *links);

/* Turns away the starts that wait, finishes the jobs, and saves. Nothing is announced afterwards.
 */
void broker_stop(struct broker *broker);

void broker_close(struct broker *broker);
DEFINE_CLEANUP(struct broker *, broker_close)

/* Fills in the event's times. */
int broker_step(struct broker *broker, struct port_event event, struct error *err);

/* Take it before looking at anything that an event will report; see `since`. */
uint64_t broker_version(struct broker *broker);

struct port_table broker_copy_table(struct broker *broker);

/* False if no port has an FpgaDevice of that name. */
bool broker_copy_port(struct broker *broker, const char *object_name, struct port *copy);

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
