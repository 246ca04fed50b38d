/* From a reservation to a container that may start, and the job that runs on the way. */
#include "rules.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/build.h>

#include <sys/param.h>

void step_add_effect(struct step *step, enum port_effect_kind kind, const struct port *port)
{
    struct port_effects *effects = step->effects;

    effects->items = xreallocarray(effects->items, effects->count + 1, sizeof *effects->items);
    effects->items[effects->count++] = (struct port_effect){ kind, *port };
}

void step_begin_job(struct step *step, struct port *port, struct port_job job)
{
    if (step->table->stopping)
        return;
    port->job = job;
    step_add_effect(step, EFFECT_RUN_JOB, port);
}

void step_drop_claim(struct port *port)
{
    port->holder = HOLDER_RESERVED;
    port->claim = (struct claim){ 0 };
    port->grant = (struct function_order){ 0 };
    port->prepared = (struct verdict){ 0 };
    port->job.abandoned |= !port->job.for_pool;
}

/* Reserving and claiming. */

static int check_request(const struct step *step, struct error *err)
{
    const struct port_request *request = step->event->request;

    if (request->count == 0 || request->count > DEVICE_MAX_PER_CLAIM)
        return error_set_code(err, REASON_NOT_OFFERED,
                              "a container can have 1 to %d FPGA devices of one kind, not %zu",
                              DEVICE_MAX_PER_CLAIM, request->count);
    for (size_t i = 0; i < request->count; i++) {
        const struct port *port = port_find(step->table, request->ids[i]);

        if (!port)
            return error_set_code(err, REASON_NOT_OFFERED,
                                  "FPGA device %s is not one of kubefpga's on this node; create "
                                  "the pod again",
                                  request->ids[i]);
        if (!port_matters(port) || !text_equal(port->resource, request->resource) ||
            port_representative(step->table, port) != port)
            return error_set_code(err, REASON_NOT_OFFERED,
                                  "FPGA device %s is no longer offered as %s; create the pod again",
                                  request->ids[i], request->resource);
    }
    return 0;
}

#define REQUESTED_EACH(port, step)                                                                 \
    PORTS_EACH (port, (step)->table)                                                               \
        if (port_is_requested((step)->table, port, (step)->event->request))

/* The last pod's claim stays until the front end has made out the new one. */
static int reserve(struct step *step, struct error *err)
{
    if (check_request(step, err) < 0)
        return -1;
    REQUESTED_EACH (port, step) {
        if (port_mode_is_in_doubt(step->table, port))
            return error_set_code(err, REASON_NOT_OFFERED,
                                  "FPGA device %s is between modes; create the pod again",
                                  port->seen.id);
        if (!port->present)
            return error_set_code(err, REASON_MISSING,
                                  "FPGA device %s has vanished; create the pod again",
                                  port->seen.id);
    }
    REQUESTED_EACH (port, step) {
        PORTS_EACH (other, step->table) {
            if (port_shares_card(port, other))
                step->effects->rests_on = MAX(step->effects->rests_on, other->unnamed_in);
        }
        if (port->holder == HOLDER_FREE)
            port->holder = HOLDER_RESERVED;
        port->reserved_ms = step->event->now_ms;
        port->reserved_in = port->touched_in = step->version;
        port_name_nodes(port, port->reserved_nodes);
    }
    step->effects->survey_now = true;
    return 0;
}

static int refuse_as_passed_on(const struct port *port, struct error *err)
{
    return error_set_code(err, REASON_NOT_OFFERED, "FPGA device %s has passed to another container",
                          port->seen.id);
}

static void place_claim(struct step *step, struct port *port)
{
    const struct claim *claim = step->event->claim;

    port->owner = claim->owner;
    port->reserved_ms = 0;
    port->touched_in = step->version;
    if (!claim_equal(&port->claim, claim))
        step_drop_claim(port);

    /* A new time has the controller judge a refused claim again. */
    if (port->holder == HOLDER_RESERVED || port->holder == HOLDER_REFUSED) {
        port->holder = HOLDER_CLAIMED;
        port->claim = *claim;
        TEXT_COPY(port->claim.claimed_at, clock_format_micros(step->event->wall_us).text);
    }
    /* Each attempt has the port looked at afresh, unless it can join a job that is under way. */
    if (port->holder == HOLDER_FAILED || port->holder == HOLDER_READY ||
        (port->holder == HOLDER_CLAIMED && !node_mode_traits(port->mode).awaits_grant))
        port->holder = HOLDER_GRANTED;
}

static int claim(struct step *step, struct error *err)
{
    if (check_request(step, err) < 0)
        return -1;
    REQUESTED_EACH (port, step) {
        if (port->reserved_in > step->event->since)
            return refuse_as_passed_on(port, err);
    }
    REQUESTED_EACH (port, step)
        place_claim(step, port);
    return 0;
}

/* Starting. */

/* An earlier job is waited for, never interrupted. */
static void prepare_when_free(struct step *step, struct port *port)
{
    char nodes[sizeof port->reserved_nodes];

    if (port->holder != HOLDER_PREPARING || port->job.state != JOB_NONE)
        return;
    port_name_nodes(port, nodes);
    if (!port->present) {
        port->holder = HOLDER_FAILED;
        port->prepared = port_health(port);
    } else if (port->reserved_nodes[0] && !text_equal(port->reserved_nodes, nodes)) {
        /* Kubelet keeps the paths that it was given, and by now they may be another card's. */
        port->holder = HOLDER_FAILED;
        port->prepared = verdict_against(reason_name(REASON_RENAMED),
                                         "the card has been reset since this pod was given %s, and "
                                         "is now %s; create the pod again",
                                         port->reserved_nodes, nodes);
    } else {
        bool separates = step->table->reload_between_namespaces;

        step_begin_job(step, port,
                       (struct port_job){ JOB_CHECKING, .separates_namespaces = separates });
    }
}

/* How far one port is. A container gets on only as far as the least of its ports. */
enum progress {
    PROGRESS_FAILED,
    PROGRESS_UNANSWERED,
    PROGRESS_DUE, /* for a job */
    PROGRESS_WAITING,
    PROGRESS_READY,
};

static enum progress judge_progress(const struct port *port, const struct claim *claim,
                                    struct error *why)
{
    enum reason reason = reason_from_name(port->prepared.reason);

    switch (claim_equal(&port->claim, claim) && !port->reserved_ms ? port->holder : HOLDER_FREE) {
    case HOLDER_FREE:
    case HOLDER_RESERVED:
        refuse_as_passed_on(port, why);
        return PROGRESS_FAILED;
    case HOLDER_CLAIMED:
        error_set_code(why, REASON_CLAIM_UNANSWERED,
                       "the kubefpga controller has not answered the claim on FpgaDevice %s; check "
                       "that it is running, and that it and this node's agent reach the API server",
                       port->object_name);
        return PROGRESS_UNANSWERED;
    case HOLDER_REFUSED:
        error_set_code(why, REASON_CLAIM_REFUSED, "FPGA device %s is refused: %s", port->seen.id,
                       port->refusal);
        return PROGRESS_FAILED;
    case HOLDER_GRANTED:
        return PROGRESS_DUE;
    case HOLDER_PREPARING:
        /* A job that only looks again whether the file has come is no news. */
        if (reason == REASON_BITSTREAM_AWAITED)
            break;
        error_set_code(
            why, REASON_LOADING,
            "FPGA device %s is still being loaded; the container starts when that is done",
            port->seen.id);
        return PROGRESS_WAITING;
    case HOLDER_FAILED:
        break;
    case HOLDER_READY:
        return PROGRESS_READY;
    }
    error_set_code(why, reason, "FPGA device %s: %s", port->seen.id, port->prepared.message);
    return reason == REASON_BITSTREAM_AWAITED ? PROGRESS_WAITING : PROGRESS_FAILED;
}

/* Only now, or a retry would repeat a load that no container has yet been able to undo. */
static void hand_over(struct port *port)
{
    struct mode_traits mode = node_mode_traits(port->mode);

    TEXT_COPY(port->started_uid, port->claim.owner.uid);
    TEXT_COPY(port->contents.tenant, port->claim.owner.namespace);
    /* A grant without a function is of a whole card, even where the mode was guessed wrong. */
    if (mode.whole_card || (mode.awaits_grant && !port->grant.afu_id[0]))
        port->contents.state = CONTENTS_UNKNOWN;
}

static int advance(struct step *step, struct error *err)
{
    enum progress least = PROGRESS_READY;

    if (step->table->stopping)
        return error_set_code(err, REASON_AGENT_RESTARTING,
                              "the kubefpga agent is restarting; kubelet will try again");
    if (check_request(step, err) < 0)
        return -1;
    REQUESTED_EACH (port, step) {
        struct error why = { 0 };
        enum progress progress = judge_progress(port, step->event->claim, &why);

        if (progress < least) {
            least = progress;
            *err = why;
        }
    }
    if (least != PROGRESS_DUE && least != PROGRESS_READY)
        return -1;

    step->effects->may_start = least == PROGRESS_READY;
    REQUESTED_EACH (port, step) {
        if (least == PROGRESS_READY)
            hand_over(port);
        else if (port->holder == HOLDER_GRANTED)
            port->holder = HOLDER_PREPARING;
        prepare_when_free(step, port);
    }
    return 0;
}

/* The job. */

const struct function_order *job_function(const struct port *port)
{
    return port->job.for_pool ? &port->pool.function : &port->grant;
}

/* A pod keeps the build that it started with, for as long as the port holds it. */
static bool is_restart(const struct port *port)
{
    return !port->job.for_pool && text_equal(port->claim.owner.uid, port->started_uid);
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

    TEXT_COPY(question.wanted.store_id, job_function(port)->afu_id);
    return contents_load_reason(&port->contents, &question);
}

/* A port that is offered under its function is not loaded for a pod, but must show it. */
static enum job_task check_preprogrammed(const struct port *port, struct findings *found)
{
    if (port->fault.message[0])
        error_set_code(&found->failure, REASON_WRONG_FUNCTION, "%s", port->fault.message);
    else if (!text_equal(port_name_in_mode(port, port->mode, found->afu_id).text, port->resource))
        error_set_code(&found->failure, REASON_WRONG_FUNCTION,
                       "the port now holds function %s, which is not the one that this pod was "
                       "given; create the pod again",
                       found->afu_id);
    return TASK_END;
}

static enum job_task plan_load(const struct port *port, struct findings *found)
{
    static const enum job_task tasks[] = { TASK_CHECK_FIT, TASK_OPEN, TASK_ASK_LEAVE, TASK_LOAD };
    enum load_reason reason = found->load_reason = ask_contents(port, found);
    bool is_same_file = text_equal(found->file.file_identity, port->contents.file_identity);

    if (reason == LOAD_NOT_NEEDED && is_restart(port))
        return TASK_END;
    if (!found->done[TASK_FIND_FILE])
        return TASK_FIND_FILE;
    if (!found->done[TASK_READ_FILE] && !found->file_problem.code &&
        (reason != LOAD_NOT_NEEDED || !is_same_file))
        return TASK_READ_FILE;
    if (reason == LOAD_NOT_NEEDED)
        return TASK_END;

    found->failure = found->file_problem;
    for (size_t i = 0; i < ARRAY_SIZE(tasks) && !found->failure.code; i++) {
        if (!found->done[tasks[i]])
            return tasks[i];
    }
    return TASK_END;
}

static enum job_task plan(const struct port *port, struct findings *found)
{
    bool has_function = job_function(port)->afu_id[0];

    if (found->failure.code)
        return TASK_END;
    if (port->job.state == JOB_PROBING)
        return found->done[TASK_OPEN] ? TASK_END : TASK_OPEN;
    /* A restart must not depend on the API server, and the pod's own process is no intruder. */
    if (has_function && !is_restart(port) && !found->done[TASK_AWAIT_FILE])
        return TASK_AWAIT_FILE;
    if (!port->job.for_pool && !is_restart(port) && !found->done[TASK_OPEN])
        return TASK_OPEN;
    /* A pod that programs the card itself may be the one to mend it. */
    if (!has_function && node_mode_traits(port->mode).whole_card)
        return TASK_END;
    if (!found->done[TASK_IDENTIFY])
        return TASK_IDENTIFY;
    return has_function ? plan_load(port, found) : check_preprogrammed(port, found);
}

enum job_task job_next_task(const struct port *port, struct findings *found)
{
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

/* This node's ports may know more than the controller has heard yet, either way. */
static bool is_rejected(const struct port_table *table, const struct port *asking,
                        const char *digest)
{
    struct build_tally tally = {
        .blames = device_list_has(job_function(asking)->rejected_digests, digest),
    };

    PORTS_EACH (port, table) {
        const struct build *loaded = port_loaded_build(port, port->seen.afu_id);
        bool failed = text_equal(port->fault.build.payload_sha256, digest);

        tally.holders += loaded && text_equal(loaded->payload_sha256, digest);
        tally.failures += failed;
        tally.blames += failed && port->fault.blames_file;
    }
    return build_judge(tally) == BUILD_REJECTED;
}

static int check_pool_load(const struct port *port, const struct findings *found, struct error *err)
{
    /* One member goes first with an untried build, so that a bad one disables only that. */
    if (!port->pool.trial &&
        !device_list_has(port->pool.proven_digests, found->file.build.payload_sha256))
        return error_set_code(err, REASON_BITSTREAM_UNTRIED,
                              "no port holds this build yet, so one of the pool's devices tries it "
                              "before the others");
    if (port->resource[0] &&
        !text_equal(port_name_in_mode(port, port->mode, found->file.afu_id).text, port->resource))
        return error_set_code(err, REASON_WRONG_FUNCTION, "the port must first give up its name");
    return 0;
}

/* The job has the port open, so no process has. Once this is saved, a crash leaves it unknown. */
static int permit_load(struct step *step, struct port *port, struct error *err)
{
    const struct findings *found = step->event->findings;
    bool is_taken = port->job.for_pool ? port->holder != HOLDER_FREE : port->reserved_ms > 0;

    if (port->job.abandoned || is_taken || (port->job.for_pool && port->offer == OFFER_WITHHELD))
        return error_set_code(err, REASON_PORT_IN_USE, "the port has passed to another pod");
    if (is_rejected(step->table, port, found->file.build.payload_sha256))
        return error_set_code(err, REASON_BITSTREAM_REJECTED,
                              "it has made a card fail, so it is not tried on another; replace the "
                              "file, or delete the FpgaDevice that has it as its failedBitstream");
    if (port->job.for_pool && check_pool_load(port, found, err) < 0)
        return -1;
    port->job.state = JOB_LOADING;
    if (!port->job.for_pool)
        port->prepared = (struct verdict){ 0 };
    return 0;
}

void fault_recover(struct fault *fault)
{
    *fault = fault->blames_file ? (struct fault){ .build = fault->build, .blames_file = true }
                                : (struct fault){ 0 };
}

static void record_load(struct port *port, const struct findings *found)
{
    if (!found->failure.code) {
        port->contents = found->file;
        port->contents.state = CONTENTS_LOADED;
        fault_recover(&port->fault);
        if (text_equal(port->fault.build.payload_sha256, found->file.build.payload_sha256))
            port->fault = (struct fault){ 0 };
        port->program_count++;
        TEXT_COPY(port->seen.afu_id, found->file.afu_id);
        port->seen.busy = false;
        port->seen.healthy = true;
    } else if (found->load_failure != FPGA_LOAD_REFUSED) {
        port->contents.state = CONTENTS_UNKNOWN;
        port->fault.port_went_down = false;
        /* A fault of the card must not lift the ban on a build that it has blamed before. */
        if (found->load_failure == FPGA_LOAD_FILE_FAULT || !port->fault.blames_file)
            port->fault.build = found->file.build;
        port->fault.blames_file |= found->load_failure == FPGA_LOAD_FILE_FAULT;
        TEXT_COPY(port->fault.message, found->failure.text);
    }
}

/* Takes the store's build for the one that the port holds, so that the next is seen to differ. */
static void adopt_build(struct port *port, const struct findings *found)
{
    struct contents contents = found->file;

    TEXT_COPY(contents.tenant, port->contents.tenant);
    contents.state = port_loaded_build(port, found->afu_id) ? CONTENTS_LOADED : CONTENTS_FOUND;
    if (port->contents.state != CONTENTS_UNKNOWN)
        port->contents = contents;
}

struct verdict job_verdict(const struct findings *found)
{
    if (found->failure.code)
        return verdict_against(reason_name(found->failure.code), "%s", found->failure.text);
    return (struct verdict){ .good = true, .reason = "Prepared" };
}

static void end_job(struct step *step, struct port *port)
{
    const struct findings *found = step->event->findings;
    const struct port_job job = port->job;

    port->job = (struct port_job){ .state = JOB_NONE };
    if (found->done[TASK_LOAD]) {
        record_load(port, found);
        port->touched_in = step->version;
    } else if (!found->failure.code && found->file.build.store_id[0]) {
        adopt_build(port, found);
    }

    if (job.state == JOB_PROBING) {
        offer_conclude_probe(step, port);
    } else if (job.for_pool && !job.abandoned) {
        offer_conclude_pool_job(step, port);
    } else if (!job.abandoned) {
        port->holder = found->failure.code ? HOLDER_FAILED : HOLDER_READY;
        port->prepared = job_verdict(found);
    }
    prepare_when_free(step, port);
}

static int dispatch(struct step *step, struct error *err)
{
    const struct port_event *event = step->event;

    switch (event->kind) {
    case PORT_RESERVED:
        return reserve(step, err);
    case PORT_CLAIMED:
        return claim(step, err);
    case PORT_ADVANCED:
        return advance(step, err);
    case PORT_LOAD_WANTED:
        return permit_load(step, port_find(step->table, event->id), err);
    case PORT_JOB_ENDED:
        end_job(step, port_find(step->table, event->id));
        break;
    case PORT_MODE_SET:
        step->table->mode = event->mode;
        break;
    case PORT_SCANNED:
        observe_scan(step);
        offer_unname_missing(step);
        break;
    case PORT_SURVEYED:
        observe_holders(step);
        offer_advance(step);
        break;
    case PORT_STORED:
        observe_stored(step);
        break;
    case PORT_STOPPING:
        step->table->stopping = true;
        break;
    }
    return 0;
}

int port_step(struct port_table *table, const struct port_event *event,
              struct port_effects *effects, struct error *err)
{
    struct step step = { table, event, effects, table->version + 1 };

    if (dispatch(&step, err) < 0)
        return -1;
    table->version = step.version;
    return 0;
}
