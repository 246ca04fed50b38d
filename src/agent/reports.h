/* What the agent tells people about its work: logs, Events and metrics. Thread-safe. */
#pragma once

#include "state.h"

#include <kubefpga/bitstream/bitstream.h>

struct load_report {
    const char *device_id;
    bool emulated;
    const struct port_record *record;
    const struct bitstream *bitstream;
    enum load_reason reason;
    int64_t duration_ns;
    const struct error *failure; /* or NULL */
};

/* Exposes the counters at zero, so that a rate sees their first step. */
void reports_init(void);

void report_load(const struct agent *agent, const struct load_report *load);
void report_load_avoided(void);
void report_survey(void);
void report_start(const struct claim *claim, int64_t duration_ns, const struct error *failure);

/* With the lock held. */
void report_withheld(const struct agent *agent, const struct port *port);
