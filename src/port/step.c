/* From a reservation to a container that may start, and what comes of the job on the way. */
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
        if (port_lacks_iommu(step->table, port) ||
            (port->offer == OFFER_WITHHELD && port->holder == HOLDER_FREE))
            return error_set_code(err, REASON_NOT_OFFERED,
                                  "FPGA device %s is withheld; FpgaDevice %s says why",
                                  port->seen.id, port->object_name);
        if (!port->present)
            return error_set_code(err, REASON_MISSING,
                                  "FPGA device %s has vanished; create the pod again",
                                  port->seen.id);
    }
    REQUESTED_EACH (port, step) {
        CARD_EACH (other, step->table, port)
            step->effects->rests_on = MAX(step->effects->rests_on, other->unnamed_in);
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
    if (port->holder >= HOLDER_FAILED)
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

/* Why no job can prepare the port for its claim. The reason is NULL if one can. */
static struct verdict find_obstacle(const struct port_table *table, const struct port *port)
{
    char nodes[sizeof port->reserved_nodes];
    struct error err = { 0 };

    port_name_nodes(port, nodes);
    if (!port->present)
        return port_health(port);
    /* Kubelet keeps the paths that it was given, and by now they may be another card's. */
    if (port->reserved_nodes[0] && !text_equal(port->reserved_nodes, nodes))
        return verdict_against(reason_name(REASON_RENAMED),
                               "the card has been reset since this pod was given %s, and is now "
                               "%s; create the pod again",
                               port->reserved_nodes, nodes);
    if (!port_has_started(port) &&
        port_check_namespace(table, port, port->claim.owner.namespace, &err) < 0)
        return verdict_against(reason_name(err.code), "%s", err.text);
    return (struct verdict){ 0 };
}

/* An earlier job is waited for, never interrupted, and so is one that clears the card's memory. */
static void prepare_when_free(struct step *step, struct port *port)
{
    const struct port_table *table = step->table;

    if (port->holder != HOLDER_PREPARING || port->job.state != JOB_NONE ||
        memory_is_being_cleared(table, port))
        return;

    const struct verdict obstacle = find_obstacle(table, port);
    if (obstacle.reason) {
        port->holder = HOLDER_FAILED;
        port->prepared = obstacle;
        return;
    }
    step_begin_job(step, port, job_for_claim(table, port));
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
        error_set_code(
            why, REASON_LOADING,
            "FPGA device %s is still being loaded; the container starts when that is done",
            port->seen.id);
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
    if (port_has_started(port))
        return;
    TEXT_COPY(port->last_namespace, port->claim.owner.namespace);
    TEXT_COPY(port->contents.tenant, port->claim.owner.namespace);
    memory_hand_over(step, port);
}

/* Only now, or a retry would repeat a load that no container has yet been able to undo. */
static void note_start(struct port *port)
{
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
            prepare_when_free(step, port);
        }
        return 0;
    case PROGRESS_PREPARED:
        REQUESTED_EACH (port, step)
            hand_over(step, port);
        return 0;
    case PROGRESS_READY:
        REQUESTED_EACH (port, step)
            note_start(port);
        step->effects->may_start = true;
        return 0;
    default:
        return -1;
    }
}

/* The job. */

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
    struct resource_name name = port_name_in_mode(port, port->mode, found->file.build.store_id);

    /* One member goes first with an untried build, so that a bad one disables only that. */
    if (!port->pool.trial &&
        !device_list_has(port->pool.proven_digests, found->file.build.payload_sha256))
        return error_set_code(err, REASON_BITSTREAM_UNTRIED,
                              "no port holds this build yet, so one of the pool's devices tries it "
                              "before the others");
    if (port->resource[0] && !text_equal(name.text, port->resource))
        return error_set_code(err, REASON_WRONG_FUNCTION, "the port must first give up its name");
    return 0;
}

/* The job has the port open, so no process has. Once this is saved, a crash leaves it unknown. */
static int permit_load(struct step *step, struct port *port, struct error *err)
{
    const struct findings *found = step->event->findings;
    bool is_taken = port->job.for_pool ? port->holder != HOLDER_FREE : port->reserved_ms > 0;

    if (port->job.abandoned || is_taken ||
        (port->job.for_pool && port_is_withheld(step->table, port)))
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
    if (found->failure.code != REASON_LOAD_FAILED) {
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

struct verdict job_verdict(const struct findings *found)
{
    if (found->failure.code)
        return verdict_against(reason_name(found->failure.code), "%s", found->failure.text);
    return (struct verdict){ .good = true, .reason = "Prepared" };
}

static void end_job(struct step *step, struct port *port)
{
    const struct findings *found = step->event->findings;

    /* Unless a scan has told of it, or of a later one. */
    if (hand_load_is_news(port, &found->hand_load) && !port->job.outdated) {
        observe_hand_load(port, &found->hand_load);
        port->touched_in = step->version;
    }

    const struct port_job job = port->job;
    bool counts = !job.abandoned && (!job.outdated || found->done[TASK_LOAD]);

    port->job = (struct port_job){ .state = JOB_NONE };
    if (found->done[TASK_LOAD]) {
        record_load(port, found);
        port->touched_in = step->version;
    } else if (found->file.build.store_id[0] && found->load_reason == LOAD_NOT_NEEDED) {
        /* Another file with the same build, which need not be read again. */
        TEXT_COPY(port->contents.file_identity, found->file.file_identity);
    }
    if (found->done[TASK_CLEAR_MEMORY] && !found->failure.code)
        memory_note_cleared(step, port);

    if (job.state == JOB_PROBING) {
        offer_conclude_probe(step, port);
    } else if (job.for_pool && counts) {
        offer_conclude_pool_job(step, port);
    } else if (counts) {
        port->holder = found->failure.code ? HOLDER_FAILED : HOLDER_PREPARED;
        port->prepared = job_verdict(found);
    }
    CARD_EACH (other, step->table, port)
        prepare_when_free(step, other);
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
    memory_settle(&step);
    table->version = step.version;
    return 0;
}
