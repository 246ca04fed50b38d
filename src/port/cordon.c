/*
 * Takes a card out of service, for as long as the FpgaDevice of any of its ports says so.
 *
 * Pools leave it alone at once. Kubelet would fail a pod that the scheduler still counted on it
 * for, so it stays usable until the node is fenced, as for a move; see offer.c.
 */
#include "rules.h"

#include <kubefpga/base/text.h>

#include <sys/param.h>

void cordon_observe_stored(struct step *step, struct port *port)
{
    bool wanted = step->event->stored->cordoned;
    bool is_first_sight = !port->object_uid[0];

    /* Until now it was not usable, so the scheduler has nothing to unlearn. */
    if (wanted && is_first_sight)
        port->cordon = CORDON_IN_FORCE;
    step->effects->survey_now |= is_first_sight || wanted != port->cordon_wanted;
    port->cordon_wanted = wanted;
}

void cordon_settle(struct port_table *table)
{
    PORTS_EACH (port, table) {
        enum cordon_state furthest = CORDON_PENDING;
        bool wanted = false;

        CARD_EACH (other, table, port) {
            wanted |= other->cordon_wanted;
            furthest = MAX(furthest, other->cordon);
        }
        port->cordon = wanted ? furthest : CORDON_NONE;
    }
}

/* A request follows one resource name, so an earlier move must have ended. */
bool cordon_needs_fence(const struct port *port)
{
    return port->cordon == CORDON_PENDING && !port->move.left_resource[0];
}

static void try_to_enforce(struct step *step, const struct port *port)
{
    bool permitted = true;

    CARD_EACH (other, step->table, port)
        permitted &= cordon_needs_fence(other) && offer_may_withdraw(step, other, true);
    if (!permitted)
        return;
    CARD_EACH (other, step->table, port) {
        other->cordon = CORDON_IN_FORCE;
        if (other->move.request[0])
            TEXT_COPY(other->move.left_resource, other->resource);
    }
}

void cordon_advance(struct step *step)
{
    PORTS_EACH (port, step->table) {
        if (port->cordon == CORDON_PENDING)
            try_to_enforce(step, port);
    }
}

/* A load for a pod that still holds the port is not, since whoever drains waits for that pod. */
static bool is_worked_on_unseen(const struct port *port)
{
    return port->job.state == JOB_RESETTING ||
           (port->job.state == JOB_LOADING && (port->job.for_pool || port->job.abandoned));
}

/* Whoever drains a card takes this for the word that the agent has its hands off it too. */
struct verdict cordon_describe_offer(const struct port *port)
{
    if (port->cordon != CORDON_IN_FORCE || is_worked_on_unseen(port))
        return port->offered;
    return verdict_against(DEVICE_REASON_CORDONED, "an administrator has cordoned the card");
}
