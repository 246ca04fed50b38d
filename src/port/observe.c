/* Takes in what others say of the ports: sysfs, the front end, and the stored FpgaDevices. */
#include "rules.h"

#include <kubefpga/base/text.h>

#include <stdio.h>

enum {
    STUCK_AFTER_MS = 60000 /* no load by another program takes this long */
};

/* A successful load by anyone, or a reset of the card, brings a disabled port back. */
static void track_recovery(struct port *port)
{
    struct fault *fault = &port->fault;
    bool up = port->present && port->seen.healthy && !port->seen.busy;

    if (port_is_preparing(port))
        return;
    if (!up)
        fault->port_went_down |= fault->message[0] != '\0';
    else if (fault->port_went_down)
        fault_recover(fault);
}

/* What a job has made of the port's contents no longer counts. */
static void doubt_preparation(struct port *port)
{
    port->job.outdated = port->job.state != JOB_NONE;
    if (port->holder >= HOLDER_PREPARED)
        port->holder = HOLDER_GRANTED;
}

/* The port may no longer hold the build that we loaded, so it is as if we had found it. */
static void forget_build(struct port *port)
{
    struct contents found = { .state = CONTENTS_FOUND };

    TEXT_COPY(found.tenant, port->contents.tenant);
    if (port->contents.state != CONTENTS_LOADED)
        return;
    port->contents = found;
    doubt_preparation(port);
}

/* A holder whose namespace is not known yet may be, unless it has only just come. */
static bool is_held_by_last_namespace(const struct port *port)
{
    const struct owner *holder = &port->owner;

    if (port->holder == HOLDER_FREE)
        return false;
    if (holder->namespace[0])
        return text_equal(holder->namespace, port->last_namespace);
    if (holder->uid[0] && port->started_uid[0])
        return text_equal(holder->uid, port->started_uid);
    return !port->reserved_ms;
}

void observe_reset(struct port *port, bool succeeded)
{
    forget_build(port);
    hidden_forget(port);
    doubt_preparation(port);
    if (!succeeded)
        return;
    /* Such a card comes back blank, until a pod that still has it loads it again. */
    if (port->seen.holder_can_load && !is_held_by_last_namespace(port))
        port->contents.tenant[0] = '\0';
    port->awaits_wipe = false;
    fault_recover(&port->fault);
    port->hidden.follows_reset = port->seen.hides_function;
    port->busy_since_ms = 0;
    port->had_fatal_error = false;
    port->left_for_reset = false;
}

bool hand_load_is_news(const struct port *port, const struct hand_load *load)
{
    return load->stamp[0] && !text_equal(load->stamp, port->hand_load_stamp);
}

/* An administrator's load leaves nothing of earlier pods, but one that holds the port goes on. */
void observe_hand_load(struct step *step, struct port *port, const struct hand_load *load)
{
    bool is_in_use = is_held_by_last_namespace(port);
    bool is_sound = load->succeeded && !(is_in_use && port_gives_card(port));
    struct contents contents = { .state = is_sound ? CONTENTS_FOUND : CONTENTS_UNKNOWN };

    /* The first that we read may be older than the last pod. */
    if (!is_sound || is_in_use || !port->hand_load_was_read)
        TEXT_COPY(contents.tenant, port->contents.tenant);
    port->hand_load_was_read = true;
    if (!hand_load_is_news(port, load))
        return;
    port->contents = contents;
    hidden_forget(port);
    TEXT_COPY(port->hand_load_stamp, load->stamp);
    watch_note_hand_load(step, port);
    doubt_preparation(port);
}

/* A virtual function's port shows as busy during a load of any port of its card. */
static bool may_be_busy_with_our_load(const struct step *step, const struct port *port)
{
    CARD_EACH (other, step->table, port) {
        if (other->job.state == JOB_LOADING || other->touched_in > step->event->since)
            return true;
    }
    return false;
}

static bool is_loading(const struct port *port)
{
    return port->job.state == JOB_LOADING;
}

static bool shows_foreign_load(const struct step *step, const struct port *port,
                               const struct fpga_port *seen)
{
    if (seen->busy)
        return !may_be_busy_with_our_load(step, port);
    return port->job.state != JOB_LOADING && !text_equal(seen->afu_id, port->contents.afu_id);
}

/* The register may clear by itself, which does not make the card sound. */
static void recall_fatal_error(const struct port *port, struct fpga_port *seen)
{
    if (!port->had_fatal_error || !seen->healthy)
        return;
    seen->healthy = false;
    seen->needs_reset = true;
    snprintf(seen->reason, sizeof seen->reason,
             "the card has reported a fatal error, and needs a reset (" FPGA_RESET_COMMAND ")",
             seen->card.id);
}

static void see_port(struct step *step, struct port *port, struct fpga_port seen)
{
    int64_t now_ms = step->event->now_ms;

    /* During a load the driver shows neither fatal errors nor which ports are disabled for good. */
    if (seen.card_is_loading && port->present && port->seen.needs_reset)
        seen = port->seen;
    recall_fatal_error(port, &seen);
    /* Afterwards nothing would tell of it. */
    if (seen.hides_function && seen.busy && shows_foreign_load(step, port, &seen)) {
        hidden_forget(port);
        doubt_preparation(port);
        watch_note_foreign_load(step, port);
    }
    hidden_recall(port, &seen);
    if (shows_foreign_load(step, port, &seen))
        forget_build(port);
    /* A port that is being loaded or disabled shows no AFU ID, and must not lose its name. */
    if (seen.busy || (seen.needs_reset && !seen.afu_id[0]))
        TEXT_COPY(seen.afu_id, port->seen.afu_id);
    if (!seen.busy || any_of_card(step->table, port, is_loading))
        port->busy_since_ms = 0;
    else if (!port->busy_since_ms)
        port->busy_since_ms = now_ms;
    port->stuck = port->busy_since_ms && now_ms - port->busy_since_ms > STUCK_AFTER_MS;
    port->seen = seen;
    if (!port->present)
        step_add_effect(step, EFFECT_FOUND, port);
    port->present = true;
    port->left_for_reset = false;
}

static void miss_port(struct step *step, struct port *port)
{
    if (port->present)
        step_add_effect(step, EFFECT_VANISHED, port);
    /* It may also have gone while no agent ran. */
    forget_build(port);
    hidden_forget(port);
    doubt_preparation(port);
    port->present = false;
}

void observe_scan(struct step *step)
{
    const struct fpga_scan *scan = step->event->scan;

    for (size_t i = 0; i < scan->port_count; i++) {
        if (!reset_may_show_in_passing(step->table, &scan->ports[i]))
            port_ensure(step->table, scan->ports[i].id);
    }
    PORTS_EACH (port, step->table) {
        const struct fpga_port *found = NULL;

        if (port->touched_in > step->event->since || !reset_observe_scan(port))
            continue;
        for (size_t i = 0; i < scan->port_count; i++) {
            if (text_equal(scan->ports[i].id, port->seen.id)) {
                found = &scan->ports[i];
                /* First, since the notes were read later, and may tell of a reset. */
                port->had_fatal_error |= found->has_fatal_error;
                observe_hand_load(step, port, &step->event->hand_loads[i]);
                reset_observe_by_hand(port, &step->event->hand_loads[i]);
            }
        }
        if (found)
            see_port(step, port, *found);
        else
            miss_port(step, port);
        track_recovery(port);
        watch_observe(step, port, may_be_busy_with_our_load(step, port));
    }
    step->table->scanned = true;
}

static void take_name(struct port *port, enum node_mode mode, const char *resource, bool is_sure)
{
    if (mode != port->mode || !text_equal(resource, port->resource))
        step_drop_claim(port);
    port->mode = mode;
    TEXT_COPY(port->resource, resource);
    port->reserved_nodes[0] = '\0';
    if (is_sure && port->present && !node_mode_traits(mode).by_claims)
        port_name_nodes(port, port->reserved_nodes);
    if (node_mode_traits(mode).whole_card)
        port->contents.state = CONTENTS_UNKNOWN;
}

/*
 * A held port whose record lacks the name that its pod has it under takes that name, which does not
 * tell the two region modes apart. The safe guess is the one where no port stands for another.
 */
static void adopt_name(const struct port_table *table, struct port *port, const char *resource)
{
    const struct port *first = port_representative(table, port);
    struct resource_ids ids;

    if (text_equal(resource, DRA_DRIVER))
        take_name(port, NODE_MODE_DRA, resource, true);
    else if (resource_parse(resource, &ids) && ids.afu_id[0])
        take_name(port, NODE_MODE_AF, resource, true);
    else
        take_name(port, first != port ? first->mode : NODE_MODE_REGION, resource, first != port);
}

/* Kubelet gives a prepared ResourceClaim's ports to each further pod of it, as they are. */
static void pass_claim(struct port *port, const struct owner *next)
{
    if (!port_may_be_prepared(port) ||
        !text_equal(port->claim.owner.resource_claim.uid, next->resource_claim.uid)) {
        step_drop_claim(port);
        return;
    }
    if (port_has_started(port))
        TEXT_COPY(port->started_uid, next->uid);
    port->claim.owner = *next;
}

static void see_holder(struct step *step, struct port *port, const struct holder_report *report)
{
    const struct hold *hold = &report->hold;

    if (port->holder == HOLDER_FREE && !hold->held)
        return;
    /* The port has left the slice since the survey began, so that claim will be refused. */
    if (hold->owner.resource_claim.uid[0] && port->resource[0] &&
        !node_mode_traits(port->mode).by_claims)
        return;
    if (!hold->held)
        step_add_effect(step, EFFECT_RELEASED, port);
    /* So the doubt lasts until it has taken the node's mode, for which it then needs no move. */
    if (!hold->held && port_mode_is_in_doubt(step->table, port))
        port->mode = NODE_MODE_NONE;
    if (port->holder > HOLDER_RESERVED && !text_equal(port->claim.owner.uid, hold->owner.uid))
        pass_claim(port, &hold->owner);
    if (!hold->held || port->holder == HOLDER_FREE)
        port->holder = hold->held ? HOLDER_RESERVED : HOLDER_FREE;
    port->holder_is_waiting &= hold->held;
    port->was_unprepared &= text_equal(port->owner.uid, hold->owner.uid);
    port->owner = hold->owner;
    port->owner_is_live = report->owner_is_live;
    port->lacks_allocation = hold->lacks_allocation;
    port->reserved_ms = hold->reserved_ms;
    port->last_held_ms = step->event->now_ms;
    if (hold->held && report->resource[0] && !text_equal(report->resource, port->resource))
        adopt_name(step->table, port, report->resource);
}

void observe_holders(struct step *step)
{
    const struct holder_survey *survey = step->event->survey;
    struct port_table *table = step->table;

    for (size_t i = 0; i < survey->count; i++) {
        const struct holder_report *report = &survey->reports[i];
        struct port *port = port_find(table, report->id);

        if (report->withheld_because[0]) {
            port->offer = OFFER_WITHHELD;
            port->offered = verdict_against("ForeignDevices", "%s", report->withheld_because);
            if (!port_is_given_out(port)) {
                forget_build(port);
                hidden_forget(port);
                memory_note_stranger(step, port);
            }
        } else if (port_lacks_iommu(table, port)) {
            port->offer = OFFER_STEADY;
            port->offered = verdict_against(
                "NoIommu", "%s; or accept that with the chart's agent.allowWithoutIommu",
                fpga_iommu_problem(port->seen.iommu));
        } else if (port->offer == OFFER_WITHHELD) {
            port->offer = OFFER_STEADY;
        }
        if (port->unnamed_in <= step->event->since)
            port->hindrance = report->hindrance;
        if (port->touched_in <= step->event->since)
            see_holder(step, port, report);
        port->activity =
            port->started_in <= step->event->since ? report->hold.activity : ACTIVITY_UNKNOWN;
        /* A start that waits for a download or a trial has a job look again. */
        if (port->holder == HOLDER_FAILED &&
            reason_from_name(port->prepared.reason) == REASON_BITSTREAM_AWAITED)
            port->holder = HOLDER_GRANTED;
    }
    table->surveyed = true;
    table->publishable |= !survey->is_provisional;
    table->holders_known = survey->complete && survey->count == table->count;
    table->quiet_ms = survey->pods_arriving ? 0 : step->event->now_ms;
}

/* After a reboot, or a crash before the last save, only the object knows of a failed build. */
static void recall_failure(struct port *port, const struct device *stored)
{
    struct fault *fault = &port->fault;
    bool says_more =
        !fault->build.store_id[0] || (stored->failure_blames_file && !fault->blames_file);

    if (!stored->rare->failed_bitstream.store_id[0] || !says_more)
        return;
    TEXT_COPY(fault->build.store_id, stored->rare->failed_bitstream.store_id);
    TEXT_COPY(fault->build.payload_sha256, stored->rare->failed_bitstream.payload_sha256);
    TEXT_COPY(fault->build.sha256, stored->rare->failed_bitstream.sha256);
    TEXT_COPY(fault->build.name, stored->rare->failed_bitstream.name);
    fault->blames_file = stored->failure_blames_file;
}

/* A reboot takes the state file, but the port may well hold what that namespace left on it. */
static void recall_namespace(struct port *port, const struct device *stored)
{
    if (port->last_namespace[0])
        return;
    TEXT_COPY(port->last_namespace, stored->last_namespace);
    TEXT_COPY(port->contents.tenant, stored->last_namespace);
}

/* By deleting the object, an operator says that what we remember of the port no longer holds. */
static void see_identity(struct port *port, const struct device *stored)
{
    if (!port->object_uid[0]) {
        port->program_count += stored->program_count;
        recall_namespace(port, stored);
    } else if (!text_equal(port->object_uid, stored->uid)) {
        port->fault = (struct fault){ 0 };
        /* Only an AOCX has a name that is not the AFU ID, which cannot vouch for it. */
        if (!text_equal(port->contents.build.store_id, port->contents.afu_id))
            forget_build(port);
    }
    TEXT_COPY(port->stored_namespace, stored->last_namespace);
    TEXT_COPY(port->object_uid, stored->uid);
    if (!port->object_was_read)
        recall_failure(port, stored);
    port->object_was_read = true;
}

/* A status has no resource while its mode is a guess, so one that has it ends the guessing. */
static void recall_mode(struct port *port, const struct device *stored,
                        const struct device_details *details)
{
    const char *resource = JSON_TEXT_AT(details->status, "resource");

    if (port_mode_is_guessed(port) && port->owner.uid[0] &&
        text_equal(stored->holder.uid, port->owner.uid) && text_equal(resource, port->resource))
        take_name(port, stored->node_mode, resource, true);
}

/* A grant must go on standing though the agent has forgotten its claim. */
static void recall_claim(struct port *port, const struct device *stored)
{
    struct claim *claim = &port->claim;

    if (port->holder != HOLDER_RESERVED || !stored->claim.uid[0] ||
        !text_equal(port->owner.uid, stored->claim.uid))
        return;
    /* Or a ResourceClaim that kubelet has just given back would be taken up again. */
    if (port->was_unprepared)
        return;
    port->holder = HOLDER_CLAIMED;
    claim->owner.resource_claim = port->owner.resource_claim;
    TEXT_COPY(claim->owner.namespace, stored->claim.namespace);
    TEXT_COPY(claim->owner.pod, stored->claim.pod);
    TEXT_COPY(claim->owner.uid, stored->claim.uid);
    TEXT_COPY(claim->container, stored->claim.container);
    TEXT_COPY(claim->devices, stored->claim.devices);
    TEXT_COPY(claim->claimed_at, stored->claim.claimed_at);
}

static void see_answer(struct port *port, const struct device *stored)
{
    const struct claim *claim = &port->claim;

    /* Beside any other claim, even this container's grant may be about to be cleared. */
    if (port->holder < HOLDER_CLAIMED || !text_equal(stored->claim.claimed_at, claim->claimed_at))
        return;
    if (port->holder == HOLDER_CLAIMED &&
        device_refuses(stored, claim->owner.uid, claim->container, claim->claimed_at)) {
        port->holder = HOLDER_REFUSED;
        TEXT_COPY(port->refusal, stored->refusal.reason);
    } else if (device_is_granted_to(stored, claim->owner.uid, claim->container)) {
        if (port->holder < HOLDER_GRANTED) {
            port->holder = HOLDER_GRANTED;
            TEXT_COPY(port->grant.interface_id, stored->function.interface_id);
            TEXT_COPY(port->grant.afu_id, stored->function.afu_id);
            TEXT_COPY(port->grant.bitstream, stored->function.bitstream);
        }
        TEXT_COPY(port->grant.name, stored->function.name);
        TEXT_COPY(port->grant.rejected_digests, stored->function.rejected_digests);
    }
}

static void see_pool(struct step *step, struct port *port, const struct device *stored)
{
    struct pool_membership *pool = &port->pool;
    bool has_other_id = !text_equal(pool->function.afu_id, stored->pool.afu_id);
    /* A Bitstream's next build may have another ID, and its trial may be under way here. */
    bool is_other_function = !text_equal(pool->function.bitstream, stored->pool.bitstream) ||
                             (has_other_id && !stored->pool.bitstream[0]);
    bool is_news = is_other_function || has_other_id ||
                   !text_equal(pool->proven_digests, stored->pool.proven_digests) ||
                   !text_equal(pool->function.rejected_digests, stored->pool.rejected_digests);

    if (is_other_function) {
        *pool = (struct pool_membership){ 0 };
        port->job.abandoned |= port->job.for_pool;
        if (port->holder == HOLDER_FREE)
            port->prepared = (struct verdict){ 0 };
    }
    TEXT_COPY(pool->function.name, stored->pool.name);
    TEXT_COPY(pool->function.interface_id, stored->interface_id);
    TEXT_COPY(pool->function.afu_id, stored->pool.afu_id);
    TEXT_COPY(pool->function.bitstream, stored->pool.bitstream);
    TEXT_COPY(pool->function.rejected_digests, stored->pool.rejected_digests);
    TEXT_COPY(pool->proven_digests, stored->pool.proven_digests);
    /* After a failed load the delay stands, or each failure would bring on the next try. */
    if (is_news && pool->failed_loads == 0) {
        pool->orders_changed = true;
        step->effects->survey_now = true;
    }
}

/* A card that is gone after a reboot gets a port here, so as not to go on looking healthy. */
void observe_stored(struct step *step)
{
    const struct device *stored = step->event->stored;
    struct port *port = port_ensure(step->table, step->event->id);
    struct move *move = &port->move;

    memory_observe_stored(step, port);
    cordon_observe_stored(step, port);
    see_identity(port, stored);
    recall_mode(port, stored, &step->event->details);
    recall_claim(port, stored);
    see_answer(port, stored);
    see_pool(step, port, stored);
    trial_observe_stored(step, port);
    if (move->request[0] && !move->fenced_ms &&
        text_equal(stored->rare->fence.request, move->request))
        move->fenced_ms = step->event->now_ms;
}
