#include "pool_loads.h"

#include "delivery.h"
#include "move.h"
#include "preparation.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>

enum {
    RECHECK_MS = 2000,       /* for a file that has arrived or changed; it costs one stat() */
    SLOW_RECHECK_MS = 30000, /* after the file was read in vain */
};

/* In af mode another function is another resource name, which the port must first give up. */
static bool must_move_first(const struct preparation *work)
{
    return text_equal(work->record.mode, MODE_AF) && work->record.resource[0] &&
           !text_equal(work->bitstream->afu_id, work->seen.afu_id);
}

static int load_for_pool(struct preparation *work, struct error *err)
{
    enum load_reason reason;

    work->failure_reason = "BitstreamAwaited";
    if (delivery_check_staged(work->agent->delivery, work->wanted.interface_id, work->wanted.afu_id,
                              err) < 0)
        return -1;
    if (preparation_read_afu_id(work, err) < 0 || preparation_plan(work, &reason, err) < 0)
        return -1;
    if (reason == LOAD_NOT_NEEDED)
        return 0;
    if (must_move_first(work)) {
        work->needs_move = true;
        return 0;
    }
    return preparation_load(work, reason, err);
}

static void conclude(const struct preparation *work, const struct error *failure)
{
    struct port *port = work->port;

    if (!text_equal(port->pool.wanted.afu_id, work->wanted.afu_id))
        return;
    port->pool.needs_move = work->needs_move;
    port->pool.next_try_ms = clock_monotonic_ms() +
                             (work->file_was_read && !work->loaded ? SLOW_RECHECK_MS : RECHECK_MS);
    if (!port->record.hold.held)
        port->prepared = preparation_verdict(work, failure);
    agent_wake(work->agent);
}

static bool is_due(const struct agent *agent, const struct port *port)
{
    int64_t now_ms = clock_monotonic_ms();
    /* Where pods follow each other closely, a load between two would only be in their way. */
    bool has_rested =
        !port->last_held_ms || now_ms - port->last_held_ms >= agent->options->pool_rest_ms;

    return port->pool.wanted.given && !port->record.hold.held && !port->preparing && has_rested &&
           !port->withheld && port_health(port).good && port_is_in_mode(port, agent->mode) &&
           !port_is_in_mode(port, MODE_REGIONDEVEL) &&
           (port->pool.needs_move || now_ms >= port->pool.next_try_ms);
}

void pool_loads_advance(struct agent *agent)
{
    static const struct preparation_task task = { load_for_pool, conclude };

    for (struct port *port = agent->ports; port; port = port->next) {
        if (!is_due(agent, port))
            continue;
        if (port->pool.needs_move) {
            /* Allocate takes this lock too, so the port is still idle as it is withdrawn. */
            if (port_obstacle(port) || !move_permitted(agent, port, false))
                continue;
            move_withdraw(port);
            port->pool.needs_move = false;
        }
        preparation_begin(agent, port, &port->pool.wanted, &task);
    }
}
