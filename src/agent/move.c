#include "move.h"

#include "offers.h"
#include "pods.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>

enum {
    /* For a binding that the scheduler decided on before it saw the taint. */
    BINDING_GRACE_MS = 2000,
    CONTROLLER_PATIENCE_MS = 10000,
    /* Well within the controller's own limit, so that the taint is there while we rely on it. */
    FENCE_USE_MS = DEVICE_FENCE_LIFETIME_MS / 2,
    RETRY_MS = 60000,
};

bool move_permitted(struct agent *agent, struct port *port, bool insist)
{
    struct move *move = &port->move;
    int64_t now_ms = clock_monotonic_ms();

    if (!offers_counts(agent, port))
        return true;
    if (now_ms < move->retry_ms)
        return false;

    move->wanted = true;
    if (!move->request[0]) {
        TEXT_COPY(move->request, clock_format_micros(clock_wall_us()).text);
        move->requested_ms = now_ms;
    }
    if (!move->fenced_ms)
        return insist && now_ms - move->requested_ms >= CONTROLLER_PATIENCE_MS;

    int64_t fenced_for_ms = now_ms - move->fenced_ms;
    json_auto_t *arriving = pods_unadmitted(agent->pods);
    return fenced_for_ms >= BINDING_GRACE_MS && fenced_for_ms < FENCE_USE_MS &&
           json_array_size(arriving) == 0;
}

void move_withdraw(struct port *port)
{
    if (port->move.request[0] && port->record.resource[0])
        TEXT_COPY(port->move.left_resource, port->record.resource);
    port->record.resource[0] = '\0';
    port->move.wanted = false;
}

static bool scheduler_knows(const struct agent *agent, const char *resource)
{
    long offered = 0;

    for (const struct port *port = agent->ports; port; port = port->next)
        offered += text_equal(port->record.resource, resource) && offers_counts(agent, port);
    return strtol(JSON_TEXT_AT(agent->allocatable, resource), NULL, 10) <= offered;
}

bool moves_conclude(struct agent *agent)
{
    int64_t now_ms = clock_monotonic_ms();
    bool any_left = false;

    for (struct port *port = agent->ports; port; port = port->next) {
        struct move *move = &port->move;

        if (!move->request[0])
            continue;
        if (move->fenced_ms && now_ms - move->fenced_ms >= FENCE_USE_MS) {
            log_warning("lifting the taint, since a move takes too long",
                        LOG_TEXT("device", port->seen.id));
            *move = (struct move){ .retry_ms = now_ms + RETRY_MS };
        } else if (!move->wanted && scheduler_knows(agent, move->left_resource)) {
            *move = (struct move){ 0 };
        } else {
            move->wanted = false;
            any_left = true;
        }
    }
    return any_left;
}
