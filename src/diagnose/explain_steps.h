/* The steps of `explain`. Each adds findings; none runs once an earlier one has failed. Pure. */
#pragma once

#include "reading.h"

#include <kubefpga/diagnose/explain.h>
#include <kubefpga/mapping/mapping.h>
#include <kubefpga/objects/bitstream_report.h>

/* What the pod asks of one node-level resource. */
struct need {
    struct mapping *mapping;           /* the first that gives it, as it was at admission */
    const struct mapping_build *build; /* of that mapping */
    unsigned count;                    /* the most that its containers hold at one time */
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
    const json_t *statuses; /* of its init containers, then of the others */
    const char *namespace;
    const char *node;     /* "" until it is scheduled */
    bool started;         /* every container that asks for an FPGA has run */
    struct answer answer; /* the last that kubelet got for a container that waits */

    /* The mapping step finds these. */
    struct need *needs;
    size_t need_count;
    json_t *functions; /* each as an entry of the pod's annotation */
};

/* The admission step, and then explain_pod() for the pod that is worst off. */
void explain_workload(const struct explain_snapshot *snapshot, struct report *report);

/* Runs the steps below. A NULL pod stands for the workload's template. */
void explain_pod(const struct explain_snapshot *snapshot, const json_t *pod, struct report *report);

void explain_mapping(struct explanation *work);
void explain_nodes(struct explanation *work);
void explain_devices(struct explanation *work);
void explain_grant(struct explanation *work);
void explain_bitstream(struct explanation *work);
void explain_load(struct explanation *work);

/* The end of the step devices, for a pod without a node. */
void explain_scheduler(const struct explanation *work);

/* Whether kubelet has given the port to the pod. */
bool explain_pod_holds(const struct explanation *work, const struct inventory_port *port);

/* What the device's node says of the Bitstream that delivers a function, and its name; or NULL. */
const struct bitstream_report *explain_find_delivery(const struct explanation *work,
                                                     const struct device *device,
                                                     const char *afu_id, const char **name);

/* The namespace's mapping of this name; NULL also if its status is of an earlier spec. */
const json_t *explain_find_mapping(const struct explanation *work, const char *name);

/* Adds a finding if they were not. */
bool explain_devices_were_read(const struct explanation *work);
