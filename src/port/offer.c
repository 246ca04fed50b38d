/*
 * What becomes of idle ports: they take the name that the node's mode and their function call for,
 * and are loaded for their pool or a trial.
 *
 * A port gives up a name only after a probe has found that no process has it open. And the
 * scheduler learns of a withdrawn device only when kubelet next reports the node, so that a pod
 * which it places meanwhile fails for good. Hence a move: the agent asks the controller to taint
 * the node, lets the pods that are on their way arrive, withdraws the port, and keeps up the
 * request until the Node shows the lower count.
 */
#include "rules.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>

#include <sys/param.h>

enum {
    /* For a binding that the scheduler decided on before it saw the taint. */
    BINDING_GRACE_MS = 2000,
    CONTROLLER_PATIENCE_MS = 10000,
    /* Well within the controller's own limit, so that the taint is there while we rely on it. */
    FENCE_USE_MS = DEVICE_FENCE_LIFETIME_MS / 2,
    MOVE_RETRY_MS = 60000,

    POOL_RECHECK_MS = 2000,       /* for a file that has arrived or changed; it costs one stat() */
    POOL_SLOW_RECHECK_MS = 30000, /* after the file was read in vain */
    POOL_MAX_DOUBLINGS = 5,
};

static bool needs_new_name(const struct port_table *table, const struct port *port)
{
    if (port->mode != table->mode)
        return true;
    /* A faulty port's IDs mean nothing, so it stays where it was, as unhealthy. */
    if (!port->present || port_is_preparing(port) || (port->resource[0] && !port_health(port).good))
        return false;

    struct resource_name name = port_name_in_mode(port, table->mode, trial_offered_function(port));
    return name.text[0] && !text_equal(name.text, port->resource);
}

bool port_takes_idle_loads(const struct port_table *table, const struct port *port)
{
    return port->mode == table->mode && node_mode_traits(port->mode).joins_pools &&
           port->cordon == CORDON_NONE;
}

static bool has_idle_work(const struct step *step, const struct port *port)
{
    if (port->trial.state == TRIAL_ACCEPTED)
        return trial_is_due(port);
    /* Where pods follow each other closely, a load between two would only be in their way. */
    return trial_errand(port) ||
           (port->pool.function.afu_id[0] &&
            (!port->last_held_ms ||
             step->event->now_ms - port->last_held_ms >= step->table->pool_rest_ms));
}

static bool is_free_for_pool(const struct step *step, const struct port *port)
{
    return has_idle_work(step, port) && port->holder == HOLDER_FREE && !port_is_preparing(port) &&
           port_health(port).good && port_takes_idle_loads(step->table, port);
}

static void begin_pool_job(struct step *step, struct port *port)
{
    struct port_job job = { JOB_CHECKING, .for_pool = true, .has_trial = trial_is_due(port) };

    if (trial_errand(port))
        job.errand = *trial_errand(port);
    port->pool.orders_changed = port->pool.needs_move = false;
    step_begin_job(step, port, job);
}

static bool was_for_function_of(const struct pool_membership *pool, const struct findings *found)
{
    return text_equal(found->wanted.store_id, pool->function.afu_id) ||
           (pool->function.bitstream[0] &&
            text_equal(found->wanted.name, pool->function.bitstream));
}

void offer_conclude_pool_job(struct step *step, struct port *port)
{
    const struct findings *found = step->event->findings;
    struct pool_membership *pool = &port->pool;
    int64_t delay_ms = found->done[TASK_READ_FILE] ? POOL_SLOW_RECHECK_MS : POOL_RECHECK_MS;

    if (found->done[TASK_LOAD]) {
        delay_ms = found->failure.code ? delay_ms << MIN(pool->failed_loads, POOL_MAX_DOUBLINGS)
                                       : POOL_RECHECK_MS;
        pool->failed_loads = found->failure.code ? pool->failed_loads + 1 : 0;
    }
    pool->next_try_ms = step->event->now_ms + delay_ms;
    pool->needs_move = found->failure.code == REASON_WRONG_FUNCTION;
    /* Through a move the condition stays as it is, and so does the turn that it may ask for. */
    if (port->holder == HOLDER_FREE && !pool->needs_move && was_for_function_of(pool, found) &&
        (found->failure.code || found->done[TASK_FIND_FILE]))
        port->prepared = job_verdict(found);
    step->effects->survey_now = found->done[TASK_READ_FILE] || pool->orders_changed;
}

/*
 * A card is handed out whole or by the port, so its ports go from one to the other together.
 * A pod whose mode is a guess may have all of it.
 */
static bool moves_with(const struct port_table *table, const struct port *port,
                       const struct port *other)
{
    bool whole_card = node_mode_traits(table->mode).whole_card ||
                      node_mode_traits(port->mode).whole_card ||
                      node_mode_traits(other->mode).whole_card || port_mode_is_guessed(other);

    return other == port || (whole_card && port_shares_card(port, other));
}

#define GROUP_EACH(other, table, port)                                                             \
    PORTS_EACH (other, table)                                                                      \
        if (moves_with(table, port, other))

static bool wants_new_name(const struct port_table *table, const struct port *port)
{
    GROUP_EACH (other, table, port) {
        if (needs_new_name(table, other))
            return true;
    }
    return false;
}

static bool wants_to_leave(const struct step *step, const struct port *port)
{
    return wants_new_name(step->table, port) ||
           (port->pool.needs_move && is_free_for_pool(step, port));
}

static void stay(struct port *port)
{
    port->found_closed = false;
    if (port->offer != OFFER_WITHHELD)
        port->offer = OFFER_STEADY;
}

static void describe_offer(struct port *port)
{
    if (port->resource[0] && port->hindrance.reason)
        port->offered = port->hindrance;
    else if (port->resource[0])
        port->offered = (struct verdict){ .good = true, .reason = "Offered" };
    else if (port->seen.needs_claims && !node_mode_traits(port->mode).by_claims)
        port->offered = verdict_against(
            "NeedsDra", "an Alveo card is offered only in mode dra; set the chart's agent.mode, or "
                        "this node's annotation " ANNOTATION_NODE_MODE ", to dra");
    else if (port_is_preparing(port))
        port->offered = verdict_against("Moving", "it is being loaded for a pool or a trial");
    else
        port->offered =
            verdict_against("NoIdentity", "the port does not show the IDs that would name it");
}

/* `obstacle` completes "... <the ID of the port in use>". */
static void hold_back(struct step *step, struct port *staying, const char *obstacle,
                      const struct port *in_use)
{
    stay(staying);
    if (wants_new_name(step->table, staying))
        staying->offered =
            verdict_against("InUse", "it takes its name for mode %s once it is idle; %s %s",
                            node_mode_name(step->table->mode), obstacle, in_use->seen.id);
}

/* If not, the port is told why it has to stay. */
static bool is_group_idle(struct step *step, struct port *port)
{
    GROUP_EACH (other, step->table, port) {
        if (other->holder != HOLDER_FREE || port_is_preparing(other)) {
            hold_back(step, port,
                      other->holder != HOLDER_FREE ? "a pod holds" : "the agent is loading", other);
            return false;
        }
    }
    return true;
}

static bool needs_probe(const struct port *port)
{
    return port->resource[0] && port->present;
}

/* Whether the scheduler counts on the port. */
static bool is_counted(const struct port_table *table, const struct port *port)
{
    return port_is_listed(table, port) && port_is_usable(table, port);
}

bool offer_may_withdraw(struct step *step, struct port *port, bool insist)
{
    struct move *move = &port->move;
    int64_t now_ms = step->event->now_ms;

    if (!is_counted(step->table, port))
        return true;
    if (now_ms < move->retry_ms)
        return false;

    if (!move->request[0]) {
        TEXT_COPY(move->request, clock_format_micros(step->event->wall_us).text);
        move->requested_ms = now_ms;
    }
    if (!move->fenced_ms)
        return insist && now_ms - move->requested_ms >= CONTROLLER_PATIENCE_MS;
    return step->table->quiet_ms - move->fenced_ms >= BINDING_GRACE_MS &&
           now_ms - move->fenced_ms < FENCE_USE_MS;
}

static bool may_leave(struct step *step, struct port *port, bool insist)
{
    bool permitted = offer_may_withdraw(step, port, insist);

    if (port->move.request[0] && is_counted(step->table, port))
        port->offer = OFFER_LEAVING;
    return permitted;
}

static void withdraw(struct step *step, struct port *port)
{
    if (!port->resource[0])
        return;
    port->unnamed_in = step->version;
    if (port->move.request[0])
        TEXT_COPY(port->move.left_resource, port->resource);
    port->resource[0] = '\0';
    stay(port);
}

static void rename_card(struct step *step, struct port *port)
{
    struct port_table *table = step->table;
    AUTO_FREE bool *renamed = xcalloc(table->count, sizeof *renamed);

    /* Who moves along depends on the modes that are about to change. */
    GROUP_EACH (other, table, port)
        renamed[other - table->ports] = true;
    PORTS_EACH (other, table) {
        if (!renamed[other - table->ports])
            continue;
        withdraw(step, other);
        other->mode = table->mode;
        TEXT_COPY(other->resource,
                  port_name_in_mode(other, other->mode, trial_offered_function(other)).text);
        other->hindrance = verdict_against(DEVICE_REASON_KUBELET_UNAWARE,
                                           "kubelet has yet to hear of the port's new name");
        stay(other);
        if (!port_is_withheld(table, other))
            describe_offer(other);
        step_add_effect(step, EFFECT_NAMED, other);
    }
    offer_unname_missing(step);
}

/* For an idle group. A reservation checks the name, so none is given out under the old one. */
static void try_to_leave(struct step *step, struct port *port)
{
    bool renaming = wants_new_name(step->table, port);
    bool permitted = true;

    GROUP_EACH (other, step->table, port) {
        if (other->job.state == JOB_PROBING || (needs_probe(other) && !other->found_closed))
            return;
    }
    GROUP_EACH (other, step->table, port)
        permitted &= may_leave(step, other, renaming);

    if (permitted && renaming) {
        rename_card(step, port);
    } else if (permitted) {
        withdraw(step, port);
        begin_pool_job(step, port);
        describe_offer(port);
    } else if (renaming) {
        GROUP_EACH (other, step->table, port)
            other->offered = verdict_against(
                "Moving", "it takes its name for mode %s once no pod is on its way to it",
                node_mode_name(step->table->mode));
    }
}

static bool may_change(const struct port_table *table, const struct port *port)
{
    return table->holders_known && !table->stopping && table->mode != NODE_MODE_NONE &&
           !port_is_withheld(table, port);
}

void offer_conclude_probe(struct step *step, struct port *port)
{
    if (!may_change(step->table, port) || !wants_to_leave(step, port) || !is_group_idle(step, port))
        return;
    port->found_closed = step->event->findings->failure.code != REASON_PORT_IN_USE;
    if (port->found_closed) {
        try_to_leave(step, port);
        return;
    }
    GROUP_EACH (other, step->table, port)
        hold_back(step, other, "a process has open", port);
}

static void advance_port(struct step *step, struct port *port)
{
    if (!wants_new_name(step->table, port))
        describe_offer(port);
    if (port->holder == HOLDER_FREE)
        hidden_begin_read(step, port);
    if (!wants_to_leave(step, port)) {
        stay(port);
        if (is_free_for_pool(step, port) && port->job.state == JOB_NONE &&
            (port->pool.orders_changed || trial_errand(port) ||
             step->event->now_ms >= port->pool.next_try_ms))
            begin_pool_job(step, port);
    } else if (is_group_idle(step, port)) {
        GROUP_EACH (other, step->table, port) {
            if (needs_probe(other) && other->job.state == JOB_NONE)
                step_begin_job(step, other, (struct port_job){ .state = JOB_PROBING });
        }
        try_to_leave(step, port);
    }
}

/* Or on its return it would stand for a card that a pod may have by then, under another ID. */
void offer_unname_missing(struct step *step)
{
    PORTS_EACH (port, step->table) {
        if (step->table->holders_known && !port_matters(port) &&
            node_mode_traits(port->mode).whole_card)
            withdraw(step, port);
    }
}

static bool scheduler_knows(const struct step *step, const char *resource)
{
    long offered = 0;

    PORTS_EACH (port, step->table)
        offered += text_equal(port->resource, resource) && is_counted(step->table, port);
    if (text_equal(resource, DRA_DRIVER))
        return (long)step->event->survey->devices_in_slice <= offered;
    return strtol(JSON_TEXT_AT(step->event->survey->allocatable, resource), NULL, 10) <= offered;
}

static void conclude_move(struct step *step, struct port *port)
{
    struct move *move = &port->move;
    int64_t now_ms = step->event->now_ms;

    if (move->fenced_ms && now_ms - move->fenced_ms >= FENCE_USE_MS) {
        step_add_effect(step, EFFECT_MOVE_GIVEN_UP, port);
        *move = (struct move){ .retry_ms = now_ms + MOVE_RETRY_MS };
        stay(port);
    } else if (port->offer != OFFER_LEAVING && !cordon_needs_fence(port) &&
               scheduler_knows(step, move->left_resource)) {
        *move = (struct move){ 0 };
    }
}

void offer_advance(struct step *step)
{
    offer_unname_missing(step);
    cordon_advance(step);
    PORTS_EACH (port, step->table) {
        port->found_closed = false;
        if (may_change(step->table, port))
            advance_port(step, port);
        else if (port->resource[0] && !port_is_withheld(step->table, port) &&
                 !wants_new_name(step->table, port))
            describe_offer(port);
    }
    PORTS_EACH (port, step->table) {
        if (port->move.request[0])
            conclude_move(step, port);
    }
}
