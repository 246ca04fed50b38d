/*
 * Watches a port under the container that was let start on it: whether it still works, and still
 * holds what was granted. A pod may be evicted over the verdict, so what can pass is given time to.
 *
 * A fault ends when the port works again. What has replaced or reset the pod's logic stands until
 * the pod ends, or a container of its starts anew on a port that has been checked.
 */
#include "rules.h"

#include <kubefpga/base/text.h>

enum {
    /* For a read of sysfs that fails now and then, and for a reset by the pod's own process. */
    FAULT_GRACE_MS = 3000,
};

static const char *const reasons[] = {
    [HARM_FAULTY] = "Faulty",
    [HARM_MISSING] = "Missing",
    [HARM_RENAMED] = "Renamed",
    [HARM_WRONG_FUNCTION] = "WrongFunction",
    [HARM_LOADED_BY_HAND] = "LoadedByHand",
};

const char *harm_name(enum harm harm)
{
    return reasons[harm] ?: "";
}

enum harm harm_from_name(const char *name)
{
    for (enum harm harm = 0; harm < ARRAY_SIZE(reasons); harm++) {
        if (text_equal(harm_name(harm), name))
            return harm;
    }
    return HARM_NONE;
}

struct verdict port_intact(const struct port *port)
{
    if (port->watch.harm == HARM_NONE)
        return (struct verdict){ .good = true };
    return verdict_against(harm_name(port->watch.harm), "%s", port->watch.message);
}

void watch_begin(struct port *port)
{
    bool is_ours = port->contents.state == CONTENTS_LOADED;

    port->watch = (struct watch){ .state = WATCH_RUNNING };
    /* An AOCX is granted by a hash, and shows the AFU ID of its board support package. */
    if (port->grant.afu_id[0] && !node_mode_traits(port->mode).whole_card)
        TEXT_COPY(port->watch.afu_id, is_ours ? port->contents.afu_id : port->grant.afu_id);
}

static void declare(struct step *step, struct port *port, enum harm harm, const char *message)
{
    bool is_news = port->watch.harm == HARM_NONE;

    if (port->watch.state != WATCH_RUNNING || harm <= port->watch.harm)
        return;
    port->watch.harm = harm;
    TEXT_COPY(port->watch.message, message);
    if (is_news)
        step_add_effect(step, EFFECT_HOLDER_FAILED, port);
}

void watch_note_hand_load(struct step *step, struct port *port)
{
    declare(step, port, HARM_LOADED_BY_HAND, "the port was loaded by hand while the pod had it");
}

void watch_note_foreign_load(struct step *step, struct port *port)
{
    declare(step, port, HARM_WRONG_FUNCTION, "another program has loaded the port under the pod");
}

static bool has_whole_card(const struct port *port)
{
    return !port->watch.afu_id[0];
}

/*
 * The driver does not say behind which virtual function a load has failed, so all of them need a
 * reset. Where we know that it was another port's, this one works on, and its pod is not to pay.
 */
static bool is_blamed_for_neighbour(const struct port_table *table, const struct port *port)
{
    const struct fpga_port *seen = &port->seen;

    if (!seen->needs_reset || seen->has_fatal_error || port->fault.message[0] ||
        text_equal(seen->pci_address, seen->card.id))
        return false;
    CARD_EACH (other, table, port) {
        if (other->fault.message[0])
            return true;
    }
    return false;
}

/* A pod with the whole card may be loading it, and our own last load says nothing of its. */
static bool is_at_fault(const struct port_table *table, const struct port *port)
{
    if (!port->present)
        return true;
    if (is_blamed_for_neighbour(table, port))
        return false;
    return has_whole_card(port) ? !port->seen.healthy && !port->seen.busy : !port_health(port).good;
}

static void judge_fault(struct step *step, struct port *port)
{
    struct watch *watch = &port->watch;
    int64_t now_ms = step->event->now_ms;
    /* Else nothing would tell a port that comes back blank from one that is as it was. */
    bool id_vouches = !has_whole_card(port) && !port->seen.hides_function &&
                      text_equal(watch->afu_id, port_granted_function(port));

    watch->faulty_since_ms = watch->faulty_since_ms ?: now_ms;
    if (now_ms - watch->faulty_since_ms < FAULT_GRACE_MS && (port->present || id_vouches))
        return;
    if (port->present)
        declare(step, port, HARM_FAULTY, port_health(port).message);
    else
        declare(step, port, HARM_MISSING, "the card has gone from sysfs while the pod had it");
}

static bool is_renamed(const struct port *port)
{
    char nodes[sizeof port->reserved_nodes];

    port_name_nodes(port, nodes);
    return port->reserved_nodes[0] && !text_equal(port->reserved_nodes, nodes);
}

/* An XRT program begins by loading its own file. That is its pod's doing, and harms nobody. */
static bool may_be_pods_own_load(const struct port *port)
{
    return port->seen.holder_can_load && !device_function_is_blank(port->seen.afu_id);
}

/* The pod may have an earlier build than the grant's, but an AOCX is known only by its hash. */
static const char *watched_function(const struct port *port)
{
    bool is_hash = strlen(port->grant.afu_id) >= BITSTREAM_ID_SIZE;

    return port->grant.bitstream[0] && !is_hash ? port->watch.afu_id : port->grant.afu_id;
}

static void judge_contents(struct step *step, struct port *port)
{
    struct error why = { 0 };

    if (!has_whole_card(port) && !hidden_is_unknown(port) && !may_be_pods_own_load(port) &&
        !text_equal(port->seen.afu_id, port->watch.afu_id)) {
        error_set(&why, "the port %s%s, and no longer function %s (%s)",
                  device_function_is_blank(port->seen.afu_id) ? "is blank" : "holds ",
                  device_function_is_blank(port->seen.afu_id) ? "" : port->seen.afu_id,
                  port->grant.name, watched_function(port));
        declare(step, port, HARM_WRONG_FUNCTION, why.text);
    } else if (is_renamed(port)) {
        error_set(&why, "the card has been reset, and is no longer the %s that the pod was given",
                  port->reserved_nodes);
        declare(step, port, HARM_RENAMED, why.text);
    } else if (port->watch.harm == HARM_FAULTY) {
        port->watch.harm = HARM_NONE;
        port->watch.message[0] = '\0';
    }
}

/* After a reboot the port is blank and no container runs, so only a match shows that one does. */
static bool seems_in_use(const struct port_table *table, const struct port *port)
{
    return port->holder >= HOLDER_GRANTED && !is_at_fault(table, port) && !is_renamed(port) &&
           (!port->grant.afu_id[0] || text_equal(port_function(port), port_granted_function(port)));
}

void watch_observe(struct step *step, struct port *port, bool may_be_our_load)
{
    if (port->watch.state == WATCH_UNSURE && seems_in_use(step->table, port))
        watch_begin(port);
    if (port->watch.state != WATCH_RUNNING)
        return;
    if (port->job.state == JOB_LOADING || (port->present && port->seen.busy && may_be_our_load)) {
        port->watch.faulty_since_ms = 0;
    } else if (is_at_fault(step->table, port)) {
        judge_fault(step, port);
    } else {
        port->watch.faulty_since_ms = 0;
        if (port->seen.healthy && !port->seen.busy)
            judge_contents(step, port);
    }
}
