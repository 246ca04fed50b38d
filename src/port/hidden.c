/*
 * The function of a port that hides it. Reading that resets it, so no scan does. It is read by a
 * job that has the port to itself, and remembered in `seen.afu_id` until someone may have changed
 * it.
 *
 * A function that does not answer gets one reset, which cures a port that is merely disabled. A
 * reset keeps the region's contents, so if it stays silent, only a load can help.
 */
#include "rules.h"

#include <kubefpga/base/text.h>

enum {
    RETRY_MS = 10000
};

void hidden_forget(struct port *port)
{
    if (!port->seen.hides_function)
        return;
    port->seen.afu_id[0] = '\0';
    port->hidden = (struct hidden_function){ .follows_reset = port->hidden.follows_reset };
}

void hidden_recall(const struct port *port, struct fpga_port *seen)
{
    if (seen->hides_function && port->seen.hides_function)
        TEXT_COPY(seen->afu_id, port->seen.afu_id);
}

bool hidden_is_unknown(const struct port *port)
{
    return port->seen.hides_function && !port->seen.afu_id[0];
}

bool hidden_begin_read(struct step *step, struct port *port)
{
    const struct fpga_port *seen = &port->seen;
    bool is_readable = port->present && seen->healthy && !seen->busy && !port->fault.message[0];

    if (!seen->hides_function || port->hidden.was_read || !is_readable ||
        port->job.state != JOB_NONE || port->cordon != CORDON_NONE ||
        step->event->now_ms < port->hidden.retry_ms)
        return false;
    step_begin_job(step, port, (struct port_job){ JOB_PROBING, .reads_function = true });
    return true;
}

static void note_failed_read(struct step *step, struct port *port, const struct findings *found)
{
    struct hidden_function *hidden = &port->hidden;

    *hidden = (struct hidden_function){ .follows_reset = hidden->follows_reset };
    if (found->found_disabled && hidden->follows_reset) {
        hidden->was_read = hidden->is_silent = true;
        TEXT_COPY(port->seen.afu_id, FPGA_BLANK_ID);
        port->contents.state = CONTENTS_UNKNOWN;
        step->effects->survey_now = true;
        return;
    }
    hidden->retry_ms = step->event->now_ms + RETRY_MS;
    hidden->needs_reset = found->found_disabled;
    if (found->failure.code == REASON_UNHEALTHY)
        TEXT_COPY(hidden->failure, found->failure.text);
}

void hidden_conclude_job(struct step *step, struct port *port, const struct port_job *job,
                         const struct findings *found)
{
    if (!port->seen.hides_function || job->outdated)
        return;
    if (found->read_hidden_function) {
        TEXT_COPY(port->seen.afu_id, found->afu_id);
        port->hidden = (struct hidden_function){ .was_read = true };
        step->effects->survey_now |= job->reads_function;
    } else if (job->reads_function ||
               (found->done[TASK_OPEN] && found->done[TASK_IDENTIFY] && !found->afu_id[0])) {
        note_failed_read(step, port, found);
    }
}
