#include "hold.h"

#include <kubefpga/base/text.h>

bool claim_use_has_port(const struct claim_use *use, const char *port_id)
{
    const struct dra_name name = dra_device_name(port_id);

    for (size_t i = 0; i < use->port_count; i++) {
        if (text_equal(use->ports[i].device.text, name.text))
            return true;
    }
    return false;
}

/* Whether kubelet would give the port to this pod without asking. */
static bool shares_claim(const struct claim_use *use, const struct port *port)
{
    const char *claim_uid = use->user.resource_claim.uid;

    if (!port_may_be_prepared(port))
        return false;
    return claim_uid[0] ? text_equal(claim_uid, port->owner.resource_claim.uid)
                        : text_equal(use->user.namespace, port->owner.namespace);
}

/* From the strongest right to the port to none. */
enum right {
    RIGHT_OF_PROCESSES,
    RIGHT_OF_SHARER,
    RIGHT_UNTIL_UNPREPARED,
    RIGHT_OF_ALLOCATION,
    RIGHT_NONE,
};

static enum right judge_right(const struct claim_use *use, const struct port *port)
{
    bool is_allocated =
        use->is_reserved && !use->has_admin_access && claim_use_has_port(use, port->seen.id);

    if (use->state == USE_OUTSTAYING)
        return is_allocated || shares_claim(use, port) ? RIGHT_OF_PROCESSES : RIGHT_NONE;
    if (shares_claim(use, port))
        return use->state == USE_LIVE ? RIGHT_OF_SHARER : RIGHT_UNTIL_UNPREPARED;
    return use->state == USE_LIVE && is_allocated ? RIGHT_OF_ALLOCATION : RIGHT_NONE;
}

static struct hold find_hold(const struct port *port, bool owner_remains,
                             const struct claim_uses *uses)
{
    struct hold hold = { .held = true, .owner = port->owner };
    const struct claim_use *best = NULL;
    /* A pod that has not been looked at may be a sharer. */
    enum right best_right =
        port_may_be_prepared(port) && !uses->is_complete ? RIGHT_UNTIL_UNPREPARED : RIGHT_NONE;

    if (port->holder != HOLDER_FREE && owner_remains)
        return hold;
    for (size_t i = 0; i < uses->count; i++) {
        enum right right = judge_right(&uses->items[i], port);

        if (right < best_right) {
            best = &uses->items[i];
            best_right = right;
        }
    }
    if (best_right == RIGHT_NONE)
        return (struct hold){ .held = false };
    if (!best || best_right == RIGHT_UNTIL_UNPREPARED)
        return hold;
    hold.owner = best->user;
    if (shares_claim(best, port))
        hold.owner.resource_claim = port->owner.resource_claim;
    return hold;
}

/*
 * A claim is allocated anew after a forced deletion. If kubelet still has it prepared, the next pod
 * of it gets the old port, which the scheduler takes for free.
 */
static bool lacks_allocation(const struct port *port, const struct owner *holder,
                             const struct claim_uses *uses)
{
    for (size_t i = 0; i < uses->count; i++) {
        const struct claim_use *use = &uses->items[i];

        if (use->state == USE_LIVE && text_equal(use->user.uid, holder->uid) &&
            text_equal(use->user.resource_claim.uid, holder->resource_claim.uid))
            return !claim_use_has_port(use, port->seen.id);
    }
    return false;
}

/* Of all the pods that have a right to the port. */
static enum activity find_activity(const struct port *port, const struct claim_uses *uses)
{
    size_t pods = 0;
    size_t idle = 0;

    for (size_t i = 0; i < uses->count; i++) {
        const struct claim_use *use = &uses->items[i];

        if (judge_right(use, port) == RIGHT_NONE)
            continue;
        if (use->activity == ACTIVITY_RUNNING)
            return ACTIVITY_RUNNING;
        pods++;
        idle += use->activity == ACTIVITY_NONE;
    }
    return uses->is_complete && pods > 0 && idle == pods ? ACTIVITY_NONE : ACTIVITY_UNKNOWN;
}

void hold_report(const struct claim_uses *uses, const bool *owner_remains,
                 const struct verdict *hindrance, struct survey *survey)
{
    bool is_device_plugin_sure = !survey->incomplete;

    for (size_t i = 0; i < survey->table->count; i++) {
        const struct port *port = &survey->table->ports[i];
        struct holder_report *report = &survey->reports[i];
        bool has_no_record = port->mode == NODE_MODE_NONE && !port->resource[0];

        if (node_mode_traits(port->mode).by_claims) {
            report->hold = find_hold(port, owner_remains[i], uses);
            report->hold.lacks_allocation = lacks_allocation(port, &report->hold.owner, uses);
            report->hold.activity = find_activity(port, uses);
            report->hindrance = *hindrance;
        } else if (has_no_record && !report->hold.held) {
            /* A claim may have been allocated a port that had gone to the device plugin. */
            if (is_device_plugin_sure)
                report->hold = find_hold(port, false, uses);
            TEXT_COPY(report->resource, DRA_DRIVER);
            report->hindrance = *hindrance;
            survey->is_provisional |= !uses->is_complete;
        } else {
            continue;
        }
        survey->incomplete |= !uses->is_complete;
        survey->pods_arriving |= !uses->is_complete;
    }
}
