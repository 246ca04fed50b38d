/* What the agent tells people about its work: logs, Events and metrics. Thread-safe. */
#pragma once

#include <kubefpga/kube/events.h>
#include <kubefpga/port/step.h>

struct kube_subject reports_pod(const struct owner *owner);

/* Exposes the counters at zero, so that a rate sees their first step. */
void reports_init(void);

void report_news(struct kube_events *events, const struct port_effect *news);

/* `bitstream` and `load_ns` count only where the job came to a load. */
void report_job(struct kube_events *events, const struct port *port, const struct findings *found,
                const struct bitstream *bitstream, int64_t load_ns);

/* A failure's code is an `enum reason`, and 0 for none. */
void report_reset(struct kube_events *events, const struct port *port, const struct error *failure,
                  int64_t duration_ns);

void report_earlier_build(struct kube_events *events, const struct port *port,
                          const struct findings *found, const char *because);
void report_waiting(struct kube_events *events, const struct claim *claim, const char *for_what);
void report_survey(void);
void report_start(const struct claim *claim, int64_t duration_ns, const struct error *failure);
