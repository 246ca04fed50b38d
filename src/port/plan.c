/* What a job does next. The rules for loading are the same in every mode. */
#include "rules.h"

#include <kubefpga/base/text.h>

bool port_has_other_tenant(const struct port *port)
{
    const char *tenant = port->contents.tenant;

    return tenant[0] && !text_equal(tenant, port->claim.owner.namespace);
}

/* A pod with a whole card names no function, so our last one is loaded, or else the port's own. */
static struct function_order find_wipe(const struct port *port)
{
    const char *ours = port->contents.build.store_id;
    struct function_order wipe = { .name = "the port's last function" };

    if (!port_has_other_tenant(port) || device_function_is_blank(port->seen.afu_id))
        return (struct function_order){ 0 };
    TEXT_COPY(wipe.interface_id, port->seen.interface_id);
    TEXT_COPY(wipe.afu_id, ours[0] ? ours : port->seen.afu_id);
    return wipe;
}

/*
 * Where a pod can load, its file may be one that we lack, and a load that fails shows no ID while
 * the old logic runs on. So only clearing, or else a reset, wipes the card for a pod without a
 * file.
 */
bool job_needs_blank_card(const struct port_table *table, const struct port *port)
{
    return table->reload_between_namespaces && port->seen.holder_can_load &&
           !port->grant.afu_id[0] && port_has_other_tenant(port) &&
           !(port->seen.clears_by_loading && port->seen.memory == FPGA_MEMORY_CLEARABLE);
}

static bool is_beside_pod(const struct port_table *table, const struct port *port)
{
    CARD_EACH (other, table, port) {
        if (other != port && other->holder != HOLDER_FREE)
            return true;
    }
    return false;
}

struct port_job job_for_claim(const struct port_table *table, const struct port *port,
                              int64_t now_ms)
{
    struct port_job job = {
        .state = JOB_CHECKING,
        .separates_namespaces = table->reload_between_namespaces,
        .clears_memory = memory_needs_clearing(table, port),
        .has_trial = trial_is_due(port),
        .would_stay_down = is_beside_pod(table, port) || reset_is_used_up(port, now_ms),
    };

    if (!job.separates_namespaces || port->grant.afu_id[0])
        return job;
    /* That wipes it too, and needs no file of the last pod's, which may have brought its own. */
    if (port->seen.clears_by_loading && port->seen.memory == FPGA_MEMORY_CLEARABLE)
        job.clears_memory |= port_has_other_tenant(port);
    else
        job.wipe = find_wipe(port);
    return job;
}

const struct function_order *job_function(const struct port *port)
{
    if (port->job.for_pool)
        return port->job.errand.afu_id[0] ? &port->job.errand : &port->pool.function;
    return port->job.wipe.afu_id[0] ? &port->job.wipe : &port->grant;
}

static bool is_restart(const struct port *port)
{
    return !port->job.for_pool && port_has_started(port);
}

/* A container's ports should have one build, and a trial is of one port. */
bool job_volunteers(const struct port *port)
{
    if (port->job.for_pool)
        return port->job.has_trial;
    return !is_restart(port) && !port->job.would_stay_down && port->grant.afu_id[0] &&
           device_list_count(port->claim.devices) == 1;
}

static bool clears_first(const struct port *port)
{
    return port->job.clears_memory && port->seen.clears_by_loading;
}

/* Whatever AFU ID it shows. A pod that has started keeps what it has made of its port. */
static bool may_hold_anything(const struct port *port)
{
    return port->seen.holder_can_load && port->contents.tenant[0] && !is_restart(port);
}

/* It may be running a file of its own. Any load of ours since would have ended its tenancy. */
static bool keeps_what_it_loaded(const struct port *port, const struct findings *found)
{
    return is_restart(port) && port->seen.holder_can_load && port->contents.tenant[0] &&
           !device_function_is_blank(found->afu_id);
}

static enum load_reason ask_contents(const struct port *port, const struct findings *found)
{
    struct load_question question = {
        .afu_id = found->afu_id,
        .wanted = found->file.build,
        .namespace = port->job.separates_namespaces ? port->claim.owner.namespace : NULL,
        .has_file = found->has_file,
        .build_matters = found->governed && !is_restart(port),
    };

    if (port->job.wipe.afu_id[0])
        return LOAD_OTHER_NAMESPACE;
    /* A Bitstream's next build may have other IDs, but a pod keeps the one that it started with. */
    bool keeps_own = is_restart(port) && port->grant.bitstream[0] && !found->done[TASK_FIND_FILE] &&
                     text_equal(port->grant.bitstream, port->contents.build.name);

    TEXT_COPY(question.wanted.store_id,
              keeps_own ? port->contents.build.store_id : found->wanted.store_id);

    enum load_reason reason = contents_load_reason(&port->contents, &question);

    if (reason == LOAD_NOT_NEEDED && clears_first(port))
        return LOAD_CLEARED;
    return reason == LOAD_NOT_NEEDED && may_hold_anything(port) ? LOAD_UNTRUSTED : reason;
}

/* A function that is on the port already needs no file, so the reader is told why this one does. */
static void fail_for_file(const struct port *port, struct findings *found)
{
    enum load_reason reason = found->load_reason;

    found->failure = found->file_problem;
    if (reason != LOAD_OTHER_FUNCTION && reason != LOAD_NOT_NEEDED)
        error_wrap(&found->failure, "the port must be loaded, because %s",
                   load_reason_text(reason));
    else if (reason == LOAD_OTHER_FUNCTION && !found->has_file && !port->job.for_pool &&
             node_mode_traits(port->mode).names_function)
        error_set_code(&found->failure, REASON_WRONG_FUNCTION,
                       "the port now holds function %s, which is not the one that this pod was "
                       "given; create the pod again",
                       found->afu_id);
}

/* A build that came from a Bitstream is withdrawn with it, though the port still holds it. */
static bool needs_file(const struct port *port, const struct findings *found)
{
    const struct build *held = port_loaded_build(port, found->afu_id);

    return !is_restart(port) && (found->governed || (held && held->name[0]));
}

/*
 * The build is there already, but its clocks may have been changed since, or its file's limits. Of
 * a function that was merely found, the limits are not known.
 */
static enum job_task plan_clocks(const struct port *port, struct findings *found)
{
    if (found->done[TASK_SET_CLOCKS] || !found->done[TASK_OPEN] ||
        !port_loaded_build(port, found->afu_id))
        return TASK_END;
    if (!found->file.build.store_id[0])
        found->file.clock_limits = port->contents.clock_limits;
    return TASK_SET_CLOCKS;
}

static enum job_task plan_load(const struct port *port, struct findings *found)
{
    static const enum job_task tasks[] = { TASK_CHECK_FIT, TASK_OPEN, TASK_ASK_LEAVE,
                                           TASK_SET_CLOCKS, TASK_LOAD };
    bool needs_load = (found->load_reason = ask_contents(port, found)) != LOAD_NOT_NEEDED;
    /* An earlier agent recorded no digest of the whole file. */
    bool is_same_file = port->contents.build.sha256[0] &&
                        text_equal(found->file.file_identity, port->contents.file_identity);

    /* A pod keeps the build that it started with, for as long as the port holds it. */
    if (!needs_load && is_restart(port) && port_loaded_build(port, found->afu_id))
        return TASK_END;
    if (!found->done[TASK_FIND_FILE])
        return TASK_FIND_FILE;
    if (!found->done[TASK_READ_FILE] && !found->file_problem.code && (needs_load || !is_same_file))
        return TASK_READ_FILE;
    /* A file that is there but unusable may be a new build, so the old one will not do. */
    if (found->file_problem.code && (needs_load || found->has_file || needs_file(port, found)))
        fail_for_file(port, found);

    for (size_t i = 0; i < ARRAY_SIZE(tasks) && needs_load && !found->failure.code; i++) {
        if (tasks[i] == TASK_LOAD && clears_first(port) && !found->done[TASK_CLEAR_MEMORY])
            return TASK_CLEAR_MEMORY;
        if (!found->done[tasks[i]])
            return tasks[i];
    }
    return needs_load || found->failure.code ? TASK_END : plan_clocks(port, found);
}

static bool must_open_first(const struct port *port)
{
    return (!port->job.for_pool && !is_restart(port)) ||
           (job_function(port)->afu_id[0] && hidden_is_unknown(port));
}

static enum job_task plan_probe(const struct port *port, const struct findings *found)
{
    if (!found->done[TASK_OPEN])
        return TASK_OPEN;
    return port->job.reads_function && !found->done[TASK_IDENTIFY] ? TASK_IDENTIFY : TASK_END;
}

static enum job_task plan_function(const struct port *port, struct findings *found)
{
    bool has_function = job_function(port)->afu_id[0];

    if (port->job.for_pool && port->job.has_trial && !found->is_trial)
        return TASK_END;
    /* A restart must not depend on the API server, and the pod's own process is no intruder. */
    if (has_function && !is_restart(port) && !found->done[TASK_AWAIT_FILE])
        return TASK_AWAIT_FILE;
    if (must_open_first(port) && !found->done[TASK_OPEN])
        return TASK_OPEN;
    /* A pod that programs the card itself may be the one to mend it. */
    if (!has_function)
        return TASK_END;
    if (!found->done[TASK_IDENTIFY])
        return TASK_IDENTIFY;
    return keeps_what_it_loaded(port, found) ? TASK_END : plan_load(port, found);
}

static enum job_task plan(const struct port *port, struct findings *found)
{
    if (found->failure.code)
        return TASK_END;
    /* The job began with a port that did not know of it, so another must take over. */
    if (hand_load_is_news(port, &found->hand_load))
        return TASK_END;
    if (port->job.state == JOB_PROBING)
        return plan_probe(port, found);

    enum job_task task = plan_function(port, found);

    /* Last, since until the load the old function could write to the memory again. */
    if (task == TASK_END && !found->failure.code && port->job.clears_memory &&
        !found->done[TASK_CLEAR_MEMORY])
        return TASK_CLEAR_MEMORY;
    return task;
}

enum job_task job_next_task(const struct port *port, struct findings *found)
{
    if (!found->wanted.store_id[0])
        TEXT_COPY(found->wanted.store_id, job_function(port)->afu_id);

    enum job_task task = plan(port, found);

    if (task != TASK_END)
        found->done[task] = true;
    return task;
}

void job_note_failure(struct findings *found, enum job_task task, const struct error *failure)
{
    if (task == TASK_FIND_FILE || task == TASK_READ_FILE)
        found->file_problem = *failure;
    else
        found->failure = *failure;
}
