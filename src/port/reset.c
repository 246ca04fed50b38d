/*
 * Resets a card that needs it, once no container runs on any of its ports.
 *
 * The pause before a reset grows with those of the last hour. A card that needs one too many is
 * given up until it works again. A reset is counted, and that is saved, before it begins, so no
 * crash makes for more. Each of the card's ports has the same copy of all this.
 *
 * A sound card is reset too where nothing else can wipe it for the next pod. It stays healthy
 * meanwhile, and such a reset counts only if it fails.
 */
#include "rules.h"

#include <kubefpga/base/text.h>

enum {
    HOUR_MS = 3600 * 1000,
    FIRST_PAUSE_MS = 2000, /* in which the cluster hears of the fault */
    PAUSE_FACTOR = 3,
    REFUSED_RETRY_MS = 5000,
};

/* A port that is unhealthy for any other reason, such as a dead card's, gains nothing by one. */
bool port_needs_reset(const struct port *port)
{
    if (!port->present)
        return port->left_for_reset;
    return port->seen.needs_reset || port->stuck || port->hidden.needs_reset ||
           (port->fault.message[0] && port->seen.healthy);
}

static bool wants_reset(const struct port *port)
{
    return port_needs_reset(port) || port->awaits_wipe;
}

bool port_awaits_reset(const struct port *port)
{
    return port->reset.state == RESET_DUE || port->watch.state == WATCH_PAUSED;
}

bool port_is_given_up(const struct port *port)
{
    return port->reset.state == RESET_GIVEN_UP && port_needs_reset(port);
}

struct verdict reset_describe(const struct port *port, struct verdict health)
{
    const struct card_reset *reset = &port->reset;

    if (reset->state == RESET_NONE || !port_needs_reset(port))
        return health;
    if (reset->state != RESET_GIVEN_UP)
        return verdict_against(health.reason, "%s. The agent resets the card%s%s", health.message,
                               reset->obstacle[0] ? " " : " shortly", reset->obstacle);
    return verdict_against(port->present ? DEVICE_REASON_GIVEN_UP : health.reason,
                           "the agent has reset the card %d times within an hour, and has given "
                           "up: %s",
                           RESETS_PER_HOUR, health.message);
}

static void share(struct port_table *table, const struct port *port, struct card_reset reset)
{
    CARD_EACH (other, table, port)
        other->reset = reset;
}

/* A port that has just appeared knows nothing of its card's past. */
static struct card_reset best_informed(const struct port_table *table, const struct port *port)
{
    struct card_reset reset = port->reset;

    CARD_EACH (other, table, port) {
        if (other->reset.began_ms[0] > reset.began_ms[0])
            reset = other->reset;
    }
    return reset;
}

static int count_recent(const struct card_reset *reset, int64_t now_ms)
{
    int count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(reset->began_ms); i++)
        count += reset->began_ms[i] && now_ms - reset->began_ms[i] < HOUR_MS;
    return count;
}

bool reset_is_used_up(const struct port *port, int64_t now_ms)
{
    return count_recent(&port->reset, now_ms) >= RESETS_PER_HOUR;
}

static int64_t next_due_ms(const struct card_reset *reset, int64_t now_ms)
{
    int64_t pause_ms = FIRST_PAUSE_MS;

    /* After the last one there is nothing to wait for but a look at the card. */
    for (int i = 0; i < count_recent(reset, now_ms) % RESETS_PER_HOUR; i++)
        pause_ms *= PAUSE_FACTOR;
    return now_ms + pause_ms;
}

static bool may_have_container(const struct port *port)
{
    return port->holder != HOLDER_FREE && !port->holder_is_waiting &&
           port->activity != ACTIVITY_NONE && port->watch.state != WATCH_PAUSED;
}

/* Completes "The agent resets the card ...". NULL if nothing stands in the way. */
static const char *find_obstacle(const struct port_table *table, const struct port *port)
{
    CARD_EACH (other, table, port) {
        if (may_have_container(other))
            return "once no container runs on it";
        if (other->cordon != CORDON_NONE)
            return "once it is no longer cordoned";
        if (other->offer == OFFER_WITHHELD)
            return "once it is no longer withheld";
    }
    return NULL;
}

static bool has_job(const struct port *port)
{
    return port->job.state != JOB_NONE;
}

static bool is_resetting(const struct port *port)
{
    return port->job.state == JOB_RESETTING;
}

/* Also for a port that works: a container that started there would put the reset off. */
bool reset_is_imminent(const struct port_table *table, const struct port *port)
{
    if (is_resetting(port))
        return true;
    if (!table->auto_reset || !table->holders_known || port->reset.state == RESET_GIVEN_UP ||
        port->reset.has_failed)
        return false;
    return any_of_card(table, port, wants_reset) && !find_obstacle(table, port);
}

struct verdict reset_order_wipe(struct step *step, struct port *port)
{
    const struct port_table *table = step->table;

    port->awaits_wipe = table->auto_reset && !reset_is_used_up(port, step->event->now_ms);
    if (port->awaits_wipe && !port->reset.has_failed && !find_obstacle(table, port))
        return (struct verdict){ 0 };
    if (port->awaits_wipe)
        return verdict_against(reason_name(REASON_PORT_IN_USE),
                               "another namespace's logic may still run there, so the agent resets "
                               "the card %s",
                               find_obstacle(table, port) ?: port->reset.obstacle);
    return verdict_against(reason_name(REASON_PORT_IN_USE),
                           "another namespace's logic may still run there, and the agent may not "
                           "reset the card now; do that by hand (" FPGA_RESET_COMMAND ")",
                           port->seen.card.id);
}

/* The port that needs it runs the job, so that the news is of that one. */
static void begin(struct step *step, struct port *port, struct card_reset reset)
{
    const struct port_job job = { .state = JOB_RESETTING };

    memmove(&reset.began_ms[1], reset.began_ms, sizeof reset.began_ms - sizeof *reset.began_ms);
    reset.began_ms[0] = step->event->now_ms;
    reset.state = RESET_RUNNING;
    share(step->table, port, reset);
    CARD_EACH (other, step->table, port) {
        other->job = job;
        other->left_for_reset |= other->present;
        /* No container may start on the strength of a check from before. */
        if (other->holder >= HOLDER_PREPARED)
            other->holder = HOLDER_GRANTED;
        if (port_may_be_prepared(other)) {
            other->watch.state = WATCH_PAUSED;
            other->reserved_nodes[0] = '\0';
        }
    }
    step_begin_job(step, port, job);
}

static void advance_card(struct step *step, struct port *port)
{
    struct port_table *table = step->table;
    struct card_reset reset = best_informed(table, port);
    const char *obstacle = find_obstacle(table, port);
    int64_t now_ms = step->event->now_ms;

    if (reset.state == RESET_GIVEN_UP)
        return;
    if (reset.state == RESET_NONE) {
        reset.state = RESET_DUE;
        reset.due_ms = next_due_ms(&reset, now_ms);
    }
    /* What the last attempt met stands until the next one says otherwise. */
    if (obstacle || !reset.has_failed) {
        TEXT_COPY(reset.obstacle, obstacle);
        reset.has_failed = false;
    }
    share(table, port, reset);
    if (obstacle || now_ms < reset.due_ms || !table->holders_known || table->stopping ||
        any_of_card(table, port, has_job))
        return;
    if (!reset_is_used_up(port, now_ms)) {
        begin(step, port, reset);
        return;
    }
    reset.state = RESET_GIVEN_UP;
    share(table, port, reset);
    step_add_effect(step, EFFECT_RESET_GIVEN_UP, port);
}

static void rest(struct card_reset *reset)
{
    reset->state = RESET_NONE;
    reset->has_failed = false;
    reset->obstacle[0] = '\0';
}

void reset_advance(struct step *step)
{
    struct port_table *table = step->table;

    PORTS_EACH (port, table) {
        if (any_of_card(table, port, is_resetting))
            continue;
        if (!table->auto_reset || !any_of_card(table, port, wants_reset))
            rest(&port->reset);
        else if (wants_reset(port))
            advance_card(step, port);
    }
}

/* The one that it displaced was old. */
static void uncount(struct card_reset *reset)
{
    memmove(reset->began_ms, &reset->began_ms[1], sizeof reset->began_ms - sizeof *reset->began_ms);
    reset->began_ms[RESETS_PER_HOUR - 1] = 0;
}

void reset_conclude(struct step *step, struct port *port)
{
    const struct error *failure = &step->event->findings->failure;
    struct card_reset reset = port->reset;
    struct error obstacle = { 0 };

    reset.state = RESET_DUE;
    reset.has_failed = true;
    if (failure->code == REASON_PORT_IN_USE) {
        uncount(&reset); /* since the card was not touched */
        reset.due_ms = step->event->now_ms + REFUSED_RETRY_MS;
        error_set(&obstacle, "as soon as it can: %s", failure->text);
    } else {
        reset.due_ms = next_due_ms(&reset, step->event->now_ms);
        error_set(&obstacle, "again, since that has failed: %s", failure->text);
    }
    TEXT_COPY(reset.obstacle, obstacle.text);
    if (!failure->code)
        rest(&reset);
    if (!failure->code && port->awaits_wipe && !port_needs_reset(port))
        uncount(&reset);
    share(step->table, port, reset);

    CARD_EACH (other, step->table, port) {
        if (failure->code != REASON_PORT_IN_USE)
            observe_reset(other, !failure->code);
        other->touched_in = step->version;
    }
    step->effects->survey_now = true;
}

/*
 * While a card is being bound, a port shows for a moment under an ID that it will not keep: without
 * its number, or under the physical function before it goes back to a virtual one.
 */
bool reset_may_show_in_passing(const struct port_table *table, const struct fpga_port *seen)
{
    PORTS_EACH (port, table) {
        if (port->reset.state == RESET_RUNNING && text_equal(port->seen.card.id, seen->card.id))
            return true;
    }
    return seen->number < 0 && seen->needs_reset;
}

/* What was seen of a port before its reset no longer holds, so it waits for the next scan. */
bool reset_observe_scan(struct port *port)
{
    if (!is_resetting(port))
        return true;
    if (port->reset.state == RESET_RUNNING)
        return false;
    port->job = (struct port_job){ .state = JOB_NONE };
    return true;
}

/* A person has seen to the card, so it gets a fresh start. */
void reset_observe_by_hand(struct port *port, const struct hand_load *note)
{
    if (!note->reset_stamp[0] || text_equal(note->reset_stamp, port->hand_reset_stamp))
        return;
    TEXT_COPY(port->hand_reset_stamp, note->reset_stamp);
    observe_reset(port, true);
    port->reset = (struct card_reset){ 0 };
    port->fault.times = 0;
}
