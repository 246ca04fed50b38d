/*
 * Keeps a card's memory to one namespace at a time. A load leaves that memory as it is, and all of
 * the card's ports reach it, so each has the same copy of who uses it.
 *
 * Memory that can be cleared passes on once none of its namespace's pods holds a port. Other memory
 * stays with the namespace until an administrator releases it.
 */
#include "rules.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>

static bool is_guarded(const struct port_table *table, const struct port *port)
{
    return !table->share_card_memory && port->seen.memory != FPGA_MEMORY_NONE;
}

static bool can_clear(const struct port *port)
{
    return port->seen.memory == FPGA_MEMORY_CLEARABLE;
}

/* A holder that is not known yet may be of that namespace, unless it has only just come. */
static bool is_held_by_user(const struct port *port)
{
    const char *holder = port->owner.namespace;

    return port->memory.use.namespace[0] && port->holder != HOLDER_FREE &&
           (holder[0] ? text_equal(holder, port->memory.use.namespace) : !port->reserved_ms);
}

static bool is_in_use(const struct port_table *table, const struct port *port)
{
    CARD_EACH (other, table, port) {
        if (is_held_by_user(other))
            return true;
    }
    return false;
}

/* The namespace that is on the port, or has been let go ahead to it; else "". */
static const char *occupant(const struct port *port)
{
    if (port->holder == HOLDER_PREPARING || port->holder >= HOLDER_PREPARED ||
        port_has_started(port))
        return port->claim.owner.namespace;
    return is_held_by_user(port) ? port->memory.use.namespace : "";
}

int port_check_namespace(const struct port_table *table, const struct port *port,
                         const char *namespace, struct error *err)
{
    const char *user = port->memory.use.namespace;

    if (!is_guarded(table, port))
        return 0;
    if (!can_clear(port) && user[0] && !text_equal(user, namespace))
        return error_set_code(err, REASON_CARD_RESERVED,
                              "the card is reserved for namespace %s, whose data its memory has "
                              "and which cannot be cleared; an administrator can end that with "
                              "`kubectl fpga release %s`, or let teams share cards with the "
                              "chart's agent.shareCardMemory",
                              user, port->object_name);
    CARD_EACH (other, table, port) {
        if (port_representative(table, other) != port_representative(table, port) &&
            occupant(other)[0] && !text_equal(occupant(other), namespace))
            return error_set_code(err, REASON_CARD_RESERVED,
                                  "a pod of namespace %s holds port %s, which has the same memory; "
                                  "wait for it to end, or let teams share cards with the chart's "
                                  "agent.shareCardMemory",
                                  occupant(other), other->seen.id);
    }
    return 0;
}

bool memory_needs_clearing(const struct port_table *table, const struct port *port)
{
    return is_guarded(table, port) && can_clear(port) && !port->memory.is_clear &&
           !port_has_started(port) &&
           !text_equal(port->memory.use.namespace, port->claim.owner.namespace);
}

bool memory_is_being_cleared(const struct port_table *table, const struct port *port)
{
    CARD_EACH (other, table, port) {
        if (other->job.clears_memory)
            return true;
    }
    return false;
}

void memory_note_cleared(struct step *step, const struct port *port)
{
    CARD_EACH (other, step->table, port)
        other->memory.is_clear = true;
}

static void set_use(struct step *step, const struct port *port, struct memory_use use)
{
    CARD_EACH (other, step->table, port) {
        other->memory.use = use;
        other->memory.is_clear = false;
    }
}

void memory_note_stranger(struct step *step, const struct port *port)
{
    if (can_clear(port) && !is_in_use(step->table, port))
        set_use(step, port, (struct memory_use){ 0 });
}

void memory_hand_over(struct step *step, const struct port *port)
{
    struct memory_use use = { 0 };

    if (port->seen.memory == FPGA_MEMORY_NONE)
        return;
    TEXT_COPY(use.namespace, port->claim.owner.namespace);
    TEXT_COPY(use.began_at, clock_format_micros(step->event->wall_us).text);
    set_use(step, port, use);
}

void memory_observe_stored(struct step *step, struct port *port)
{
    const struct device *stored = step->event->stored;
    struct card_memory *memory = &port->memory;

    TEXT_COPY(memory->stored.namespace, stored->memory_used_by);
    TEXT_COPY(memory->stored.began_at, stored->reserved_at);
    if (!port->object_uid[0] && stored->memory_used_by[0]) {
        memory->is_reserved |= stored->reserved_for[0] != '\0';
        if (!memory->use.namespace[0])
            set_use(step, port, memory->stored);
    }
    /* Each pod that starts renews the time, so an old release cannot end a later use. */
    if (stored->release[0] && text_equal(stored->release, memory->use.began_at) &&
        !is_in_use(step->table, port)) {
        step_add_effect(step, EFFECT_MEMORY_RELEASED, port);
        set_use(step, port, (struct memory_use){ 0 });
    }
}

/* Ports disagree where teams have shared the card: before an upgrade, or by the opt-out. */
static void agree_on_user(struct step *step, const struct port *port)
{
    const struct memory_use use = port->memory.use;
    const struct memory_use unknown = { 0 }; /* which has it cleared for anyone */

    CARD_EACH (other, step->table, port) {
        if (!text_equal(other->memory.use.namespace, use.namespace))
            set_use(step, port, can_clear(port) ? unknown : use);
    }
    if (port_has_started(port) && !is_in_use(step->table, port))
        memory_hand_over(step, port);
}

void memory_settle(struct step *step)
{
    /* A port that has just appeared learns from the others. */
    PORTS_EACH (port, step->table) {
        CARD_EACH (other, step->table, port) {
            if (!port->memory.use.namespace[0])
                port->memory.use = other->memory.use;
        }
    }
    /* A card that has gone does not show what memory it has, and stays as it was. */
    PORTS_EACH (port, step->table) {
        if (port->present && port->seen.memory == FPGA_MEMORY_NONE)
            port->memory.use = (struct memory_use){ 0 };
        else if (port->present)
            agree_on_user(step, port);
    }
    PORTS_EACH (port, step->table) {
        struct card_memory *memory = &port->memory;
        size_t ports = 0;

        CARD_EACH (other, step->table, port)
            ports++;
        if (memory->use.namespace[0] && !memory->use.began_at[0])
            TEXT_COPY(memory->use.began_at, clock_format_micros(step->event->wall_us).text);
        if (port->present)
            memory->is_reserved = is_guarded(step->table, port) &&
                                  (!can_clear(port) || (ports > 1 && is_in_use(step->table, port)));
    }
}

const char *memory_reserved_at(const struct port *port)
{
    return port->memory.is_reserved && !can_clear(port) ? port->memory.use.began_at : "";
}

bool memory_is_stored(const struct port_table *table, const struct port *port)
{
    CARD_EACH (other, table, port) {
        const struct card_memory *memory = &other->memory;

        if (other->present && !(text_equal(memory->stored.namespace, memory->use.namespace) &&
                                text_equal(memory->stored.began_at, memory_reserved_at(other))))
            return false;
    }
    return true;
}
