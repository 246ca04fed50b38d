/* The steps of `explain`. Each adds findings; none runs once an earlier one has failed. Pure. */
#pragma once

#include "reading.h"

#include <kubefpga/diagnose/explain.h>
#include <kubefpga/mapping/demand.h>
#include <kubefpga/objects/bitstream_report.h>

/* What the pod asks of one node-level resource, or by claims of one mapping. */
struct need {
    /* The first that gives it, as it was at admission. It has no builds where they are unknown. */
    struct mapping *mapping;
    unsigned count;   /* the most that its containers hold at one time */
    bool whole_cards; /* whether the namespace has an FpgaRegion for the interface */

    /* While the containers are counted, in order. */
    unsigned lasting;
    unsigned now;
};

/* Why a container could not start, in the agent's words or else in kubelet's. */
struct answer {
    enum reason reason;
    const char *sentence;        /* "" if there is no answer */
    const struct device *device; /* that says so; NULL where kubelet does */
};

struct explanation {
    const struct explain_snapshot *snapshot;
    const struct inventory *inventory; /* of the pod's node, once it has one */
    struct report *report;
    const json_t *pod; /* or a workload's template */
    bool is_template;
    json_t *statuses; /* of its init containers, then of the others */
    const char *namespace;
    const char *node;     /* "" until it is scheduled */
    bool started;         /* every container that asks for an FPGA has run */
    struct answer answer; /* the last that kubelet got for a container that waits */

    /* The mapping step finds these. */
    bool by_claims;
    struct need *needs;
    size_t need_count;
    json_t *functions; /* each as an entry of the pod's annotation */

    bool has_doubts; /* since search_doubt() */
};

/* The admission step, and then explain_pod() for the pod that is worst off. */
void explain_workload(const struct explain_snapshot *snapshot, struct report *report);

/* Runs the steps below. A NULL pod stands for the workload's template. */
void explain_pod(const struct explain_snapshot *snapshot, const json_t *pod, bool with_advice,
                 struct report *report);

/* Runs only the step mapping, which needs no inventory, and unless that fails, visits the needs. */
typedef void need_visitor(const struct explanation *work, const struct need *need, void *context);
void explain_each_need(const struct explain_snapshot *snapshot, const json_t *pod,
                       need_visitor *visit, void *context);

void explain_mapping(struct explanation *work);
void explain_nodes(struct explanation *work);
void explain_devices(struct explanation *work);
void explain_grant(struct explanation *work);
void explain_bitstream(struct explanation *work);
void explain_load(struct explanation *work);

/* The advice, for a container with an FPGA. It may add nothing, and follows a failure too. */
void explain_container(const struct explanation *work, const json_t *container);

/* The end of the step devices, for a pod without a node. */
void explain_scheduler(const struct explanation *work);

/* By mapping, the number of ports in the claims that the pod's author has written. Owned. */
json_t *explain_own_claims(const struct explanation *work);

/* The step mapping, for a pod with claims. `own` is from explain_own_claims(). */
void explain_claimed_mappings(struct explanation *work, const struct pod_demand *demand,
                              json_t *own, const struct catalog_view *view);

/* Needs are counted a container at a time: add to their `now`, and then close the container. */
struct need *explain_ensure_need(struct explanation *work, struct mapping *mapping,
                                 const struct catalog_view *view);
void explain_close_container(struct explanation *work, enum container_kind kind);

void explain_list_function(struct listing *listing, const struct mapping *mapping);

/* Whether the controller has granted every port that the pod holds. */
bool explain_is_granted(const struct explanation *work);

/* The start of the step devices. Adds a finding if one of the pod's claims cannot be allocated. */
bool explain_claims_hold_back(const struct explanation *work);

/* The pod's newest Warning Event with this reason, or NULL. */
const json_t *explain_pod_event(const struct explanation *work, const char *reason);

/* Whether kubelet has given the port to the pod. */
bool explain_pod_holds(const struct explanation *work, const struct inventory_port *port);

/* The end of the step bitstream: which builds the pod has, or would get. */
void explain_builds(const struct explanation *work);

/* What the device's node says of the Bitstreams of its interface, or NULL. */
const struct bitstream_reports *explain_node_reports(const struct explanation *work,
                                                     const struct device *device);

/*
 * What the device's node says of the Bitstream that delivers a function, and its name; or NULL.
 * `named` is the one that an FpgaFunction names, or "".
 */
const struct bitstream_report *explain_find_delivery(const struct explanation *work,
                                                     const struct device *device,
                                                     const char *afu_id, const char *named,
                                                     const char **name);

/* The namespace's mapping of this name; NULL also if its status is of an earlier spec. */
const json_t *explain_find_mapping(const struct explanation *work, const char *name);

/* Adds a finding if they were not. */
bool explain_devices_were_read(const struct explanation *work);
