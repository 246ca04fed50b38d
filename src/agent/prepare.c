#include "prepare.h"

#include "preparation.h"
#include "reports.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>

static int check_preprogrammed(struct preparation *work, struct error *err)
{
    char resource[sizeof work->record.resource];

    work->failure_reason = "WrongFunction";
    if (work->record.fault.message[0])
        return error_set(err, "%s", work->record.fault.message);
    if (port_resource_in_mode(&work->seen, MODE_AF, resource, sizeof resource) &&
        text_equal(resource, work->record.resource))
        return 0;
    return error_set(err,
                     "the port now holds function %s, which is not the one that this pod was "
                     "given; create the pod again",
                     work->seen.afu_id);
}

static int provide_function(struct preparation *work, struct error *err)
{
    enum load_reason reason;

    if (preparation_plan(work, &reason, err) < 0)
        return -1;
    if (reason != LOAD_NOT_NEEDED)
        return preparation_load(work, reason, err);
    report_load_avoided();
    return 0;
}

/* Kubelet keeps the paths from Allocate, and by now they may be another card's. */
static int check_node_names(struct preparation *work, struct error *err)
{
    const char *allocated = work->record.allocated_nodes;
    char current[sizeof work->record.allocated_nodes];

    work->failure_reason = "Renamed";
    port_node_names(&work->seen, work->record.mode, current, sizeof current);
    if (!allocated[0] || text_equal(allocated, current))
        return 0;
    return error_set(err,
                     "the card has been reset since this pod was given %s, and is now %s; "
                     "create the pod again",
                     allocated, current);
}

static int prepare(struct preparation *work, struct error *err)
{
    const struct port_record *record = &work->record;
    bool new_owner = !text_equal(record->exclusive_for, record->claim.owner.uid);

    if (check_node_names(work, err) < 0 || (new_owner && preparation_hold(work, err) < 0))
        return -1;
    /* A pod that programs the card itself may be the one to mend it. */
    if (text_equal(record->mode, MODE_REGIONDEVEL) && !record->grant.afu_id[0])
        return 0;
    if (preparation_read_afu_id(work, err) < 0)
        return -1;
    if (text_equal(record->mode, MODE_AF))
        return check_preprogrammed(work, err);
    return provide_function(work, err);
}

static void conclude(const struct preparation *work, const struct error *failure)
{
    struct port *port = work->port;
    const struct claim *claim = &work->record.claim;

    if (!failure) {
        TEXT_COPY(port->record.exclusive_for, claim->owner.uid);
        TEXT_COPY(port->record.contents.tenant, claim->owner.namespace);
    }
    if (claim_equal(&port->record.claim, claim))
        port->prepared = preparation_verdict(work, failure);
}

void prepare_begin(struct agent *agent, struct port *port)
{
    static const struct preparation_task task = { prepare, conclude };

    if (port->present)
        preparation_begin(agent, port, &port->record.grant, &task);
    else
        port->prepared = port_health(port);
}
