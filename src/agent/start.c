#include "start.h"

#include "allocate.h"
#include "claimant.h"
#include "delivery.h"
#include "prepare.h"
#include "reports.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>
#include <kubefpga/objects/reason.h>

#include <errno.h>

enum {
    /* Kubelet gives up at 30 s with a text of its own; just before that, ours says more. */
    ANSWER_WITHIN_MS = 28000
};

struct start_port {
    struct port *port;
    bool preparation_begun;
};

/* One call from kubelet. All that handles it holds the lock, except while it waits. */
struct start {
    struct agent *agent;
    struct claim claim;
    struct start_port *ports;
    size_t count;
    int64_t deadline_ms;
    bool wait_reported;
    enum reason reason; /* of the last failure or wait */
};

/* What one pass over the ports has found. */
enum progress {
    PROGRESS_FAILED = -1,
    PROGRESS_WAITING,
    PROGRESS_DONE,
};

static void place_claim(struct port *port, const struct claim *claim)
{
    struct port_record *record = &port->record;

    record->hold = (struct hold){ .held = true, .owner = claim->owner };
    port->touched_ns = clock_monotonic_ns();
    if (!claim_equal(&record->claim, claim))
        port_clear_claim(port);

    /* A new time has the controller judge a refused claim again. */
    if (!record->claim.owner.uid[0] || port->refusal[0]) {
        record->claim = *claim;
        port->refusal[0] = '\0';
    }
}

static void claim_ports(struct start *start, const struct kubelet_request *request)
{
    struct agent *agent = start->agent;

    TEXT_COPY(start->claim.claimed_at, clock_format_micros(clock_wall_us()).text);
    for (struct port *port = agent->ports; port; port = port->next) {
        if (!allocate_covers(agent, request, port))
            continue;
        start->ports = xreallocarray(start->ports, start->count + 1, sizeof *start->ports);
        start->ports[start->count++] = (struct start_port){ .port = port };
        place_claim(port, &start->claim);
    }
    agent_commit(agent);
}

/* While it is waiting, `err` has what to tell kubelet should the time run out. */
typedef enum progress step(struct start *start, struct start_port *entry, struct error *err);

static enum progress await_grant(struct start *start, struct start_port *entry, struct error *err)
{
    const struct port *port = entry->port;

    if (port_is_in_mode(port, MODE_AF) || port->record.grant.given)
        return PROGRESS_DONE;
    start->reason = port->refusal[0] ? REASON_CLAIM_REFUSED : REASON_CLAIM_UNANSWERED;
    if (port->refusal[0]) {
        error_set(err, "FPGA device %s is refused: %s", port->seen.id, port->refusal);
        return PROGRESS_FAILED;
    }
    error_set(err,
              "the kubefpga controller has not answered the claim on FpgaDevice %s; check that it "
              "is running, and that it and this node's agent reach the API server",
              port->object_name);
    return PROGRESS_WAITING;
}

static enum progress await_file(struct start *start, struct start_port *entry, struct error *err)
{
    struct port *port = entry->port;
    const struct grant *grant = &port->record.grant;
    /* A restart keeps the build that it had, and must not depend on the API server. */
    bool is_restart = text_equal(port->record.exclusive_for, start->claim.owner.uid);

    if (!grant->afu_id[0] || is_restart ||
        delivery_check_staged(start->agent->delivery, grant->interface_id, grant->afu_id, err) == 0)
        return PROGRESS_DONE;
    start->reason =
        err->code == EINPROGRESS ? REASON_BITSTREAM_AWAITED : REASON_BITSTREAM_UNDELIVERED;
    port->prepared = verdict_make(false, reason_name(start->reason), "%s", err->text);
    if (err->code != EINPROGRESS)
        return PROGRESS_FAILED;
    if (!start->wait_reported)
        report_waiting(start->agent, &start->claim, err->text);
    start->wait_reported = true;
    return PROGRESS_WAITING;
}

static enum progress await_preparation(struct start *start, struct start_port *entry,
                                       struct error *err)
{
    struct port *port = entry->port;

    /*
     * An earlier call's work is waited for, never interrupted. If it was the same load, the
     * preparation that follows finds nothing left to do.
     */
    if (!entry->preparation_begun && !port->preparing) {
        entry->preparation_begun = true;
        prepare_begin(start->agent, port);
    }
    if (port->preparing) {
        start->reason = REASON_LOADING;
        error_set(err,
                  "FPGA device %s is still being loaded; the container starts when that is done",
                  port->seen.id);
        return PROGRESS_WAITING;
    }
    if (!port->prepared.good) {
        start->reason = reason_from_name(port->prepared.reason);
        error_set(err, "FPGA device %s: %s", port->seen.id, port->prepared.message);
        return PROGRESS_FAILED;
    }
    return PROGRESS_DONE;
}

static enum progress advance_all(struct start *start, step *advance, struct error *err)
{
    enum progress overall = PROGRESS_DONE;

    for (size_t i = 0; i < start->count; i++) {
        const struct port *port = start->ports[i].port;

        if (!claim_equal(&port->record.claim, &start->claim)) {
            start->reason = REASON_NOT_OFFERED;
            error_set(err, "FPGA device %s has passed to another container", port->seen.id);
            return PROGRESS_FAILED;
        }
        enum progress progress = advance(start, &start->ports[i], err);
        if (progress == PROGRESS_FAILED)
            return PROGRESS_FAILED;
        if (progress == PROGRESS_WAITING)
            overall = PROGRESS_WAITING;
    }
    return overall;
}

static int complete(struct start *start, step *advance, struct error *err)
{
    struct agent *agent = start->agent;

    for (;;) {
        start->reason = REASON_AGENT_RESTARTING;
        if (stop_triggered(agent->stop))
            return error_set(err, "the kubefpga agent is restarting; kubelet will try again");

        enum progress progress = advance_all(start, advance, err);
        if (progress != PROGRESS_WAITING)
            return progress == PROGRESS_DONE ? 0 : -1;
        if (!clock_wait_until(&agent->changed, &agent->lock, start->deadline_ms))
            return -1;
    }
}

static int claim_and_prepare(struct start *start, const struct kubelet_request *request,
                             struct error *err)
{
    LOCK_SCOPE(&start->agent->lock);
    start->reason = REASON_NOT_OFFERED;
    if (allocate_check_request(start->agent, request, err) < 0)
        return -1;
    claim_ports(start, request);
    if (complete(start, await_grant, err) < 0 || complete(start, await_file, err) < 0 ||
        complete(start, await_preparation, err) < 0)
        return -1;

    /* Only now, or a retry would repeat a load that no container has yet been able to undo. */
    for (size_t i = 0; i < start->count; i++) {
        struct port *port = start->ports[i].port;

        port->record.contents.untrusted |= port_is_in_mode(port, MODE_REGIONDEVEL);
    }
    agent_commit(start->agent);
    return 0;
}

int start_container(void *context, const struct kubelet_request *request, struct error *err)
{
    int64_t began_ns = clock_monotonic_ns();
    struct start start = {
        .agent = context,
        .reason = REASON_CONTAINER_UNKNOWN,
        .deadline_ms = clock_monotonic_ms() + ANSWER_WITHIN_MS,
    };
    int result = claimant_identify(start.agent, request, &start.claim, err);

    if (result == 0)
        result = claim_and_prepare(&start, request, err);
    report_start(&start.claim, clock_monotonic_ns() - began_ns, result < 0 ? err : NULL);
    free(start.ports);
    return result < 0 ? reason_prefix(start.reason, err) : 0;
}
