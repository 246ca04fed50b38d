#include "job.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/broker/reports.h>

#include <errno.h>

void job_run_reset(const struct node *node, const struct port *port)
{
    struct findings found = { 0 };

    broker_await_saved(node->broker);

    int64_t began_ns = clock_monotonic_ns();

    if (fpga_reset(node->options.root, port->seen.card.id, &found.failure) == 0)
        found.failure = (struct error){ 0 };
    else
        found.failure.code = found.failure.code == EBUSY ? REASON_PORT_IN_USE : REASON_UNHEALTHY;
    report_reset(node->events, port, &found.failure, clock_monotonic_ns() - began_ns);
    broker_step(node->broker,
                (struct port_event){ PORT_JOB_ENDED, .id = port->seen.id, .findings = &found },
                &(struct error){ 0 });
}
