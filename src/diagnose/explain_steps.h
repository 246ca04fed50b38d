/* The steps of `explain`. Each adds findings; none runs once an earlier one has failed. Pure. */
#pragma once

#include "reading.h"

#include <kubefpga/diagnose/explain.h>
#include <kubefpga/mapping/mapping.h>

/* What the pod asks of one node-level resource. */
struct need {
    struct mapping *mapping; /* the first that gives it, as it was at admission */
    unsigned count;          /* the most that its containers hold at one time */
    bool whole_cards;        /* whether the namespace has an FpgaRegion for the interface */
};

struct explanation {
    const struct explain_snapshot *snapshot;
    struct report *report;
    const json_t *pod;      /* or a workload's template */
    const json_t *statuses; /* of its init containers, then of the others */
    const char *namespace;
    const char *node; /* "" until it is scheduled */
    bool started;     /* every container that asks for an FPGA has run */

    /* The mapping step finds these. */
    struct need *needs;
    size_t need_count;
};

void explain_mapping(struct explanation *work);
void explain_nodes(struct explanation *work);
void explain_devices(struct explanation *work);
void explain_grant(struct explanation *work);
void explain_bitstream(struct explanation *work);
void explain_load(struct explanation *work);

/* Whether kubelet has given the device to the pod. */
bool explain_pod_holds(const struct explanation *work, const json_t *device);

/* Whether the controller and the store have a part in starting the pod. */
bool explain_needs_mode_other_than_af(const struct explanation *work);

/* What the agent last told kubelet for a container that waits, or "". Borrowed. */
const char *explain_start_error(const struct explanation *work);
