#include "pool_loads.h"

#include "delivery.h"
#include "move.h"
#include "preparation.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>

#include <sys/param.h>

enum {
    RECHECK_MS = 2000,       /* for a file that has arrived or changed; it costs one stat() */
    SLOW_RECHECK_MS = 30000, /* after the file was read in vain */
    MAX_DOUBLINGS = 5,
};

/* In af mode another function is another resource name, which the port must first give up. */
static bool must_move_first(const struct preparation *work)
{
    return text_equal(work->record.mode, MODE_AF) && work->record.resource[0] &&
           !text_equal(work->bitstream->afu_id, work->seen.afu_id);
}

/* One member goes first with a build that no port holds, so that a bad one disables only that. */
static int check_tried(struct preparation *work, struct error *err)
{
    const struct pool_membership *pool = &work->port->pool;

    work->failure_reason = DEVICE_REASON_UNTRIED;
    LOCK_SCOPE(&work->agent->lock);
    if (pool->trial || device_list_has(pool->proven_digests, work->bitstream->payload_sha256))
        return 0;
    return error_set(err,
                     "no port holds this build of %s yet, so one of the pool's devices tries it "
                     "before the others",
                     work->entry.path);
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
    if (check_tried(work, err) < 0)
        return -1;
    if (must_move_first(work)) {
        work->needs_move = true;
        return 0;
    }
    return preparation_load(work, reason, err);
}

static int64_t retry_delay_ms(const struct preparation *work, unsigned failed_loads)
{
    if (work->load_begun)
        return failed_loads > 0 ? SLOW_RECHECK_MS << MIN(failed_loads - 1, MAX_DOUBLINGS)
                                : RECHECK_MS;
    return work->file_was_read ? SLOW_RECHECK_MS : RECHECK_MS;
}

static void conclude(const struct preparation *work, const struct error *failure)
{
    struct port *port = work->port;
    struct pool_membership *pool = &port->pool;

    if (!text_equal(pool->wanted.afu_id, work->wanted.afu_id))
        return;
    if (work->load_begun)
        pool->failed_loads = failure ? pool->failed_loads + 1 : 0;
    pool->needs_move = work->needs_move;
    pool->next_try_ms = clock_monotonic_ms() + retry_delay_ms(work, pool->failed_loads);

    /* Through a move the condition stays as it is, and so does the turn that it may ask for. */
    if (!port->record.hold.held && !work->needs_move)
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
           (port->pool.needs_move || port->pool.orders_changed || now_ms >= port->pool.next_try_ms);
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
        port->pool.orders_changed = false;
        preparation_begin(agent, port, &port->pool.wanted, &task);
    }
}
