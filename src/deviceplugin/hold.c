#include "hold.h"

#include <kubefpga/base/text.h>

enum {
    /* Kubelet records an allocation at once, unless the pod's admission then fails. */
    UNRECORDED_ALLOCATION_MS = 10000
};

static struct hold held_by_listed(const struct owner *before, const struct hold_evidence *evidence)
{
    const struct kubelet_assignment *listed = evidence->listed;
    struct hold hold = { .held = true };

    TEXT_COPY(hold.owner.namespace, listed->namespace);
    TEXT_COPY(hold.owner.pod, listed->pod);
    if (evidence->checkpointed)
        TEXT_COPY(hold.owner.uid, evidence->checkpointed->pod_uid);
    else if (text_equal(before->namespace, listed->namespace) &&
             text_equal(before->pod, listed->pod))
        TEXT_COPY(hold.owner.uid, before->uid);
    return hold;
}

static struct hold held_by_checkpointed(struct hold hold, const char *uid)
{
    hold.held = true;
    /* The same UID may be the last owner's entry, not yet rewritten after an Allocate. */
    if (!text_equal(hold.owner.uid, uid)) {
        hold = (struct hold){ .held = true };
        TEXT_COPY(hold.owner.uid, uid);
    }
    return hold;
}

struct hold hold_update(struct hold hold, const struct hold_evidence *evidence)
{
    if (evidence->listed)
        return held_by_listed(&hold.owner, evidence);
    if (evidence->checkpointed && evidence->checkpointed_state != POD_ENDED)
        return held_by_checkpointed(hold, evidence->checkpointed->pod_uid);

    bool owner_may_live = hold.owner.uid[0] && evidence->owner_state != POD_ENDED;
    if (!hold.held || !evidence->list_answered || owner_may_live)
        return hold;

    bool just_allocated =
        hold.reserved_ms > 0 && evidence->now_ms - hold.reserved_ms < UNRECORDED_ALLOCATION_MS;
    if (just_allocated || evidence->may_hide_init_container)
        return (struct hold){ .held = true, .reserved_ms = hold.reserved_ms };
    return (struct hold){ .held = false };
}

const char *hold_resource(const struct hold_evidence *evidence, const char *recorded)
{
    if (evidence->listed)
        return evidence->listed->resource;
    return evidence->checkpointed && !recorded[0] ? evidence->checkpointed->resource : NULL;
}
