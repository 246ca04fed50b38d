/* What the agent tells people about its work: logs, Events and metrics. Thread-safe. */
#pragma once

#include "state.h"

#include <kubefpga/bitstream/bitstream.h>

struct load_report {
    const char *device_id;
    bool emulated;
    const struct port_record *record;
    const char *function_name; /* of the mapping, or where the record has no claim, the pool */
    const struct bitstream *bitstream;
    enum load_reason reason;
    int64_t duration_ns;
    const struct error *failure; /* or NULL */
};

struct kube_subject reports_pod(const struct owner *owner);

/* Exposes the counters at zero, so that a rate sees their first step. */
void reports_init(void);

void report_load(const struct agent *agent, const struct load_report *load);
void report_load_avoided(void);
void report_waiting(const struct agent *agent, const struct claim *claim, const char *for_what);
void report_survey(void);
void report_start(const struct claim *claim, int64_t duration_ns, const struct error *failure);

/* With the lock held. */
void report_withheld(const struct agent *agent, const struct port *port);
