/* From a reservation to a container that may start. */
#include "rules.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>

#include <sys/param.h>

enum {
    PREPARE_AGAIN_MS = 10000 /* about as often as kubelet tries a container */
};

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
    port->holder_is_waiting = false;
    if (node_mode_traits(port->mode).by_claims)
        port->reserved_nodes[0] = '\0';
    port->claim = (struct claim){ 0 };
    port->grant = (struct function_order){ 0 };
    port->given = (struct build){ 0 };
    port->awaits_wipe = false;
    port->watch = (struct watch){ 0 };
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

static int check_available(const struct port_table *table, const struct port *port,
                           struct error *err)
{
    if (port_mode_is_in_doubt(table, port))
        return error_set_code(err, REASON_NOT_OFFERED,
                              "FPGA device %s is between modes; create the pod again",
                              port->seen.id);
    if (port_lacks_iommu(table, port) ||
        (port->offer == OFFER_WITHHELD && !port_is_given_out(port)))
        return error_set_code(err, REASON_NOT_OFFERED,
                              "FPGA device %s is withheld; FpgaDevice %s says why", port->seen.id,
                              port->object_name);
    if (!port->present)
        return error_set_code(err, REASON_MISSING,
                              "FPGA device %s has vanished; create the pod again", port->seen.id);
    return 0;
}

/* The last pod's claim stays until the front end has made out the new one. */
static int reserve(struct step *step, struct error *err)
{
    if (check_request(step, err) < 0)
        return -1;
    REQUESTED_EACH (port, step) {
        if (check_available(step->table, port, err) < 0)
            return -1;
    }
    REQUESTED_EACH (port, step) {
        CARD_EACH (other, step->table, port)
            step->effects->rests_on = MAX(step->effects->rests_on, other->unnamed_in);
        port->holder_is_waiting = port->holder == HOLDER_FREE;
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
    /* After a reboot, a port that has kept its function only seems to be in use. */
    if (port->watch.state == WATCH_UNSURE ||
        (claim->owner.resource_claim.uid[0] && !port_has_started(port)))
        port->watch = (struct watch){ .state = WATCH_NOT_STARTED };
    /* Kubelet may prepare a ResourceClaim again under a container that runs. */
    port->holder_is_waiting = claim->container[0] || !port_is_given_out(port);

    /* A new time has the controller judge a refused claim again. */
    if (port->holder == HOLDER_RESERVED || port->holder == HOLDER_REFUSED) {
        port->holder = HOLDER_CLAIMED;
        port->claim = *claim;
        TEXT_COPY(port->claim.claimed_at, clock_format_micros(step->event->wall_us).text);
    }
    /* Each attempt has the port looked at afresh, unless it can join a job that is under way. */
    if (port->holder >= HOLDER_FAILED)
        port->holder = HOLDER_GRANTED;
}

/* No reservation precedes a ResourceClaim, and the scheduler knows nothing of processes. */
static int check_free_for_claim(const struct step *step, const struct port *port, struct error *err)
{
    const struct owner *claimant = &step->event->claim->owner;

    if (port->holder != HOLDER_FREE && !text_equal(port->owner.uid, claimant->uid))
        return port_blame_last_pod(port, err);
    if (!port_is_given_out(port) && port_is_under_whole_card(step->table, port))
        return error_set_code(err, REASON_PORT_IN_USE,
                              "another pod has the whole card of FPGA device %s", port->seen.id);
    return check_available(step->table, port, err);
}

static int claim(struct step *step, struct error *err)
{
    if (check_request(step, err) < 0)
        return -1;
    REQUESTED_EACH (port, step) {
        if (port->reserved_in > step->event->since)
            return refuse_as_passed_on(port, err);
        if (node_mode_traits(port->mode).by_claims && check_free_for_claim(step, port, err) < 0)
            return -1;
    }
    REQUESTED_EACH (port, step)
        place_claim(step, port);
    return 0;
}

/* The port stays held until its pod has ended. By now it may be another claim's. */
static void unprepare(struct step *step)
{
    PORTS_EACH (port, step->table) {
        if (port->holder == HOLDER_FREE ||
            !text_equal(port->owner.resource_claim.uid, step->event->id))
            continue;
        step_drop_claim(port);
        port->was_unprepared = true;
        port->touched_in = step->version;
        step->effects->survey_now = true;
    }
}

/* Starting. */

/* Such a pod names no function, so the port's own is loaded to wipe it. */
static bool is_new_on_whole_card(const struct port *port)
{
    return !port->grant.afu_id[0] && !port_has_started(port);
}

static bool cannot_be_wiped(const struct port_table *table, const struct port *port)
{
    return table->reload_between_namespaces && is_new_on_whole_card(port) &&
           port_has_other_tenant(port) && (hidden_is_unknown(port) || port->hidden.is_silent);
}

/* Why no job can prepare the port for its claim. The reason is NULL if one can. */
static struct verdict find_obstacle(const struct port_table *table, const struct port *port)
{
    char nodes[sizeof port->reserved_nodes];
    struct error err = { 0 };

    port_name_nodes(port, nodes);
    if (!port->present)
        return port_health(port);
    /* Such a card does not show meanwhile whether its memory can be cleared. */
    if (port->seen.needs_reset || port->stuck ||
        (port->seen.memory_has_failed && !port_has_started(port)) ||
        (port->seen.clears_by_loading && !port->seen.healthy))
        return verdict_against(reason_name(REASON_UNHEALTHY), "%s", port_health(port).message);
    /* Kubelet keeps the paths that it was given, and by now they may be another card's. */
    if (port->reserved_nodes[0] && !text_equal(port->reserved_nodes, nodes))
        return verdict_against(reason_name(REASON_RENAMED),
                               "the card has been reset since this pod was given %s, and is now "
                               "%s; create the pod again",
                               port->reserved_nodes, nodes);
    if (!port_has_started(port) &&
        port_check_namespace(table, port, port->claim.owner.namespace, &err) < 0)
        return verdict_against(reason_name(err.code), "%s", err.text);
    if (cannot_be_wiped(table, port))
        return verdict_against(
            reason_name(REASON_UNHEALTHY),
            "another namespace has used the port, and its function could not be "
            "read, so it cannot be loaded anew; if that lasts, load any function "
            "with `kubefpga program`");
    return (struct verdict){ 0 };
}

/* After a reset the function may be silent, which would fail the job that is to replace it. */
static bool must_read_first(const struct port *port)
{
    return is_new_on_whole_card(port) || port->hidden.follows_reset;
}

/* An earlier job is waited for, never interrupted, and so are the card's clearing and reset. */
void step_prepare_when_free(struct step *step, struct port *port)
{
    const struct port_table *table = step->table;

    if (port->holder != HOLDER_PREPARING || port->job.state != JOB_NONE ||
        memory_is_being_cleared(table, port) || reset_is_imminent(table, port) ||
        trial_awaits_recovery(table, port))
        return;

    if (must_read_first(port) && hidden_begin_read(step, port))
        return;

    struct verdict obstacle = find_obstacle(table, port);

    if (!obstacle.reason && job_needs_blank_card(table, port)) {
        obstacle = reset_order_wipe(step, port);
        if (!obstacle.reason)
            return;
    }
    if (obstacle.reason) {
        port->holder = HOLDER_FAILED;
        port->prepared = obstacle;
        return;
    }
    step_begin_job(step, port, job_for_claim(table, port, step->event->now_ms));
}

/* How far one port is. A container gets on only as far as the least of its ports. */
enum progress {
    PROGRESS_FAILED,
    PROGRESS_UNANSWERED,
    PROGRESS_DUE, /* for a job */
    PROGRESS_WAITING,
    PROGRESS_PREPARED,
    PROGRESS_UNSTORED,
    PROGRESS_READY,
};

/* After a reboot only the FpgaDevices tell who has been on a card, so they hear of it first. */
static enum progress judge_stored(const struct port_table *table, const struct port *port,
                                  struct error *why)
{
    if (port_has_started(port) ||
        (text_equal(port->stored_namespace, port->last_namespace) && memory_is_stored(table, port)))
        return PROGRESS_READY;
    error_set_code(why, REASON_CLAIM_UNANSWERED,
                   "FpgaDevice %s does not show yet which namespace has it; check that this node's "
                   "agent reaches the API server, and that the chart's CRDs are up to date",
                   port->object_name);
    return PROGRESS_UNSTORED;
}

static enum progress judge_progress(const struct port_table *table, const struct port *port,
                                    const struct claim *claim, struct error *why)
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
        error_set_code(why, REASON_LOADING,
                       "FPGA device %s is still being %s; the container starts when that is done",
                       port->seen.id, reset_is_imminent(table, port) ? "reset" : "loaded");
        return PROGRESS_WAITING;
    case HOLDER_FAILED:
        break;
    case HOLDER_PREPARED:
        return PROGRESS_PREPARED;
    case HOLDER_READY:
        return judge_stored(table, port, why);
    }
    error_set_code(why, reason, "FPGA device %s: %s", port->seen.id, port->prepared.message);
    return reason == REASON_BITSTREAM_AWAITED ? PROGRESS_WAITING : PROGRESS_FAILED;
}

static void hand_over(struct step *step, struct port *port)
{
    port->holder = HOLDER_READY;
    if (port->contents.state == CONTENTS_LOADED && port->grant.afu_id[0])
        port->given = port->contents.build;
    if (port_has_started(port))
        return;
    TEXT_COPY(port->last_namespace, port->claim.owner.namespace);
    TEXT_COPY(port->contents.tenant, port->claim.owner.namespace);
    memory_hand_over(step, port);
}

/* Only now, or a retry would repeat a load that no container has yet been able to undo. */
static void note_start(struct step *step, struct port *port)
{
    /* A ResourceClaim is given its device nodes only now. */
    if (node_mode_traits(port->mode).by_claims)
        port_name_nodes(port, port->reserved_nodes);
    watch_begin(port);
    port->holder_is_waiting = false;
    port->activity = ACTIVITY_UNKNOWN;
    port->started_in = step->version;
    TEXT_COPY(port->started_uid, port->claim.owner.uid);
    TEXT_COPY(port->contents.tenant, port->claim.owner.namespace);
    /* A grant without a function is of a whole card, even where the mode was guessed wrong. */
    if (node_mode_traits(port->mode).whole_card || !port->grant.afu_id[0])
        port->contents.state = CONTENTS_UNKNOWN;
}

static enum progress least_progress(const struct step *step, struct error *why)
{
    enum progress least = PROGRESS_READY;

    REQUESTED_EACH (port, step) {
        struct error own = { 0 };
        enum progress progress = judge_progress(step->table, port, step->event->claim, &own);

        if (progress < least) {
            least = progress;
            *why = own;
        }
    }
    return least;
}

static bool hold_two_builds(const struct port *a, const struct port *b)
{
    const struct build *first = port_loaded_build(a, a->seen.afu_id);
    const struct build *second = port_loaded_build(b, b->seen.afu_id);

    return first && second && first->name[0] && text_equal(first->name, second->name) &&
           text_equal(a->grant.afu_id, b->grant.afu_id) &&
           !text_equal(first->payload_sha256, second->payload_sha256);
}

/* One port has a new build from its trial on, and the others only once it counts as proven. */
static bool straddles_rollout(const struct step *step)
{
    REQUESTED_EACH (port, step) {
        REQUESTED_EACH (other, step) {
            if (!port_has_started(port) && hold_two_builds(port, other))
                return true;
        }
    }
    return false;
}

static void await_one_build(struct step *step)
{
    REQUESTED_EACH (port, step) {
        port->holder = HOLDER_FAILED;
        port->prepared = verdict_against(reason_name(REASON_BITSTREAM_AWAITED),
                                         "waiting until the container's ports can have one build");
    }
}

static int advance(struct step *step, struct error *err)
{
    if (step->table->stopping)
        return error_set_code(err, REASON_AGENT_RESTARTING,
                              "the kubefpga agent is restarting; kubelet will try again");
    if (check_request(step, err) < 0)
        return -1;

    switch (least_progress(step, err)) {
    case PROGRESS_DUE:
        REQUESTED_EACH (port, step) {
            if (port->holder == HOLDER_GRANTED)
                port->holder = HOLDER_PREPARING;
            step_prepare_when_free(step, port);
        }
        return 0;
    case PROGRESS_PREPARED:
        if (straddles_rollout(step)) {
            await_one_build(step);
            return 0;
        }
        REQUESTED_EACH (port, step)
            hand_over(step, port);
        return 0;
    case PROGRESS_READY:
        REQUESTED_EACH (port, step)
            note_start(step, port);
        step->effects->may_start = true;
        return 0;
    default:
        return -1;
    }
}

/* Kubelet does not prepare a ResourceClaim again after a reset, so surveys take its place. */
static void resume_after_reset(struct step *step, struct port *port)
{
    struct watch *watch = &port->watch;

    if (watch->state != WATCH_PAUSED || port->job.state != JOB_NONE)
        return;
    /* It got in just as the reset began, and is watched like any other. */
    if (port->activity == ACTIVITY_RUNNING)
        watch->state = WATCH_RUNNING;
    if (port->activity != ACTIVITY_NONE)
        return;
    if (port->holder >= HOLDER_PREPARED) {
        hand_over(step, port);
        note_start(step, port);
    } else if (port->holder == HOLDER_GRANTED ||
               (port->holder == HOLDER_FAILED && step->event->now_ms >= watch->retry_ms)) {
        port->holder = HOLDER_PREPARING;
        watch->retry_ms = step->event->now_ms + PREPARE_AGAIN_MS;
    }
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
        return job_permit_load(step, port_find(step->table, event->id), err);
    case PORT_JOB_ENDED:
        if (port_find(step->table, event->id)->job.state == JOB_RESETTING)
            reset_conclude(step, port_find(step->table, event->id));
        else
            job_conclude(step, port_find(step->table, event->id));
        break;
    case PORT_UNPREPARED:
        unprepare(step);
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
        reset_advance(step);
        PORTS_EACH (port, step->table) {
            resume_after_reset(step, port);
            step_prepare_when_free(step, port);
        }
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
    memory_settle(&step);
    cordon_settle(table);
    trial_settle(&step);
    table->version = step.version;
    return 0;
}
