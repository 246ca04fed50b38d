#include "prepare.h"

#include "preparation.h"
#include "reports.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>

static int check_preprogrammed(struct preparation *work, struct error *err)
{
    char resource[sizeof work->record.resource];

    work->failure_reason = "WrongFunction";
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

static int prepare(struct preparation *work, struct error *err)
{
    const struct port_record *record = &work->record;
    bool new_owner = !text_equal(record->exclusive_for, record->claim.owner.uid);

    if (new_owner && preparation_hold(work, err) < 0)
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
        port->record.contents.untrusted |= port_is_in_mode(port, MODE_REGIONDEVEL);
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
