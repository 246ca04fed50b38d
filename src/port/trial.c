/*
 * A port's part in the trial of a new build; objects/trial.h has the protocol. An order allows one
 * job: an idle port's own, or that of the pod which is starting on it.
 */
#include "rules.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/rollout.h>

static void conclude(struct trial *trial, enum trial_state state, const char *message)
{
    trial->state = state;
    TEXT_COPY(trial->message, message);
    if (state >= TRIAL_FAILED)
        TEXT_COPY(trial->failed_sha256, trial->sha256);
}

static void take_order(struct port *port, const struct device *stored)
{
    struct trial *trial = &port->trial;
    enum trial_state said = text_equal(stored->rare->trial_report.id, stored->rare->trial.id)
                                ? stored->rare->trial_report.state
                                : TRIAL_NONE;

    TEXT_COPY(trial->id, stored->rare->trial.id);
    TEXT_COPY(trial->sha256, stored->rare->trial.sha256);
    TEXT_COPY(trial->function.name,
              stored->rare->trial.bitstream[0] ? stored->rare->trial.bitstream : stored->pool.name);
    TEXT_COPY(trial->function.interface_id, stored->interface_id);
    TEXT_COPY(trial->function.afu_id, stored->rare->trial.afu_id);
    TEXT_COPY(trial->function.bitstream, stored->rare->trial.bitstream);
    TEXT_COPY(trial->function.rejected_digests, stored->rare->trial.rejected_digests);

    /* What an earlier agent said stands. A build that takes its node down must not do so twice. */
    if (!trial->id[0])
        conclude(trial, TRIAL_NONE, "");
    else if (said == TRIAL_LOADING)
        conclude(trial, TRIAL_FAILED, "the agent or its node stopped during the load");
    else if (trial_has_ended(said))
        conclude(trial, said, stored->rare->trial_report.message);
    else
        conclude(trial, TRIAL_ACCEPTED, "");
}

void trial_observe_stored(struct step *step, struct port *port)
{
    const struct device *stored = step->event->stored;
    struct trial *trial = &port->trial;

    /* A job keeps its leave, and the status goes on showing that. */
    if (port->job.has_trial)
        return;

    bool is_new = !text_equal(trial->id, stored->rare->trial.id);
    bool is_shown = stored->rare->trial.id[0] &&
                    text_equal(stored->rare->trial_report.id, stored->rare->trial.id);

    if (is_new) {
        port->pool.needs_move &= trial->state != TRIAL_ACCEPTED;
        take_order(port, stored);
    }
    step->effects->survey_now |= is_new || is_shown != trial->is_shown;
    trial->is_shown = is_shown;
}

bool trial_is_due(const struct port *port)
{
    return port->trial.state == TRIAL_ACCEPTED && port->trial.is_shown;
}

const struct function_order *trial_errand(const struct port *port)
{
    if (port->trial.state == TRIAL_ACCEPTED)
        return &port->trial.function;
    return port->trial.restore.afu_id[0] ? &port->trial.restore : NULL;
}

static bool is_starting_pod(const struct port *port)
{
    if (port->holder == HOLDER_FAILED)
        return reason_from_name(port->prepared.reason) == REASON_BITSTREAM_AWAITED;
    return port->holder == HOLDER_GRANTED || port->holder == HOLDER_PREPARING;
}

/* NULL if a job will come. */
static const char *find_obstacle(const struct step *step, const struct port *port)
{
    const struct port_table *table = step->table;

    if (!port_health(port).good)
        return "the port is unhealthy";
    if (port->holder != HOLDER_FREE)
        return is_starting_pod(port) && !port_has_started(port) ? NULL : "a pod has the port";
    if (port_is_withheld(table, port) || !port_takes_idle_loads(table, port))
        return "the port may not be loaded while it is idle";
    if (reset_is_used_up(port, step->event->now_ms))
        return "the card has had all its resets of the hour, and a bad build would need another";
    return NULL;
}

void trial_settle(struct step *step)
{
    struct port_table *table = step->table;

    PORTS_EACH (port, table) {
        port->trial.left_port_down &= !port_health(port).good;
        if (port->trial.state != TRIAL_ACCEPTED || port_is_preparing(port) || !table->surveyed)
            continue;

        const char *obstacle = find_obstacle(step, port);
        if (obstacle)
            conclude(&port->trial, TRIAL_DECLINED, obstacle);
    }
}

static enum trial_state judge_job(const struct findings *found)
{
    enum reason reason = found->failure.code;

    if (!found->is_trial || found->load_failure == FPGA_LOAD_CARD_HUNG)
        return TRIAL_DECLINED;
    if (reason == REASON_LOAD_FAILED && found->load_failure != FPGA_LOAD_REFUSED)
        return found->load_failure == FPGA_LOAD_FILE_FAULT ? TRIAL_REFUSED : TRIAL_FAILED;
    if (reason == REASON_BITSTREAM_REJECTED || reason == REASON_BITSTREAM_INVALID)
        return TRIAL_FAILED;
    if (found->done[TASK_LOAD])
        return reason == REASON_LOAD_FAILED ? TRIAL_DECLINED : TRIAL_PASSED;
    return !reason && found->done[TASK_FIND_FILE] && found->has_file ? TRIAL_PASSED
                                                                     : TRIAL_DECLINED;
}

/* Some pods go only where their function is loaded already, so it must come back by itself. */
static void plan_restoring(struct port *port, const char *afu_id)
{
    const struct build *held = &port->contents.build;
    const char *function = held->store_id[0] ? held->store_id : afu_id;
    struct trial *trial = &port->trial;

    if (!trial->sha256[0] || !(text_equal(function, trial->function.afu_id) ||
                               text_equal(held->name, trial->function.bitstream)))
        return;
    trial->restore = trial->function;
    TEXT_COPY(trial->restore.afu_id, function);
    TEXT_COPY(trial->restore.bitstream, held->name);
}

void trial_conclude_job(struct port *port, const struct port_job *job, const struct findings *found)
{
    struct trial *trial = &port->trial;
    enum reason reason = found->failure.code;
    bool must_move = job->for_pool && reason == REASON_WRONG_FUNCTION;

    if (job->state == JOB_PROBING || must_move)
        return;
    trial->wanted = reason == REASON_BITSTREAM_UNTRIED ? found->wanted : (struct build){ 0 };
    if (!reason || (job->errand.afu_id[0] && reason != REASON_BITSTREAM_AWAITED))
        trial->restore = (struct function_order){ 0 };
    if (!job->has_trial)
        return;

    enum trial_state outcome = judge_job(found);
    bool has_no_reason = outcome == TRIAL_DECLINED && !reason;

    conclude(trial, outcome, has_no_reason ? "the port had no use for that build" : "");
    if (reason && outcome != TRIAL_PASSED)
        TEXT_COPY(trial->message, found->failure.text);
    if (found->done[TASK_LOAD] && outcome >= TRIAL_FAILED) {
        trial->left_port_down = true;
        plan_restoring(port, found->afu_id);
    }
}

bool trial_awaits_recovery(const struct port_table *table, const struct port *port)
{
    return port->trial.left_port_down && table->auto_reset && port->reset.state != RESET_GIVEN_UP &&
           !port->reset.obstacle[0];
}

const char *trial_offered_function(const struct port *port)
{
    return port->trial.restore.afu_id[0] ? port->trial.restore.afu_id : port_function(port);
}

struct verdict trial_amend_verdict(const struct port *port, const struct findings *found,
                                   struct verdict verdict)
{
    const char *awaited = reason_name(REASON_BITSTREAM_AWAITED);

    if (found->failure.code == REASON_BITSTREAM_UNTRIED)
        verdict.reason = awaited;
    else if (found->failure.code && port->trial.left_port_down && found->has_earlier)
        return verdict_against(
            awaited,
            "build " SHORT_DIGEST
            " has failed on this card, which gets the earlier build once it has recovered: %s",
            port->trial.failed_sha256, port->fault.message);
    return verdict;
}
