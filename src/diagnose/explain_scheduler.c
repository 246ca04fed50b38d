/* What to make of the scheduler's reasons, where the devices do not explain a pending pod. */
#include "advice.h"
#include "explain_steps.h"

#include <kubefpga/mapping/claim_names.h>
#include <kubefpga/mapping/steering.h>

static bool is_about_fpgas(const char *reason)
{
    return strstr(reason, "Insufficient " RESOURCE_PREFIX) ||
           strstr(reason, "cannot allocate all claims");
}

/* A node without a card says that FPGAs are insufficient, whatever keeps the pod off the rest. */
static bool has_other_reasons(const char *message)
{
    /* The reasons are its first sentence; what follows is about preemption. */
    const char *end = strstr(message, ". ");
    AUTO_FREE char *reasons = xstrndup(message, end ? (size_t)(end - message) : strlen(message));
    char *rest = reasons;

    for (const char *reason = strsep(&rest, ","); reason; reason = strsep(&rest, ",")) {
        if (!is_about_fpgas(reason))
            return true;
    }
    return false;
}

#define REQUIRED "requiredDuringSchedulingIgnoredDuringExecution"

/* Who has made the rules that the scheduler calls the pod's affinity. */
struct authors {
    bool kubefpga;
    bool user;
};

static void note_author(struct authors *authors, const char *label)
{
    authors->kubefpga |= steering_is_node_label(label);
    authors->user |= !steering_is_node_label(label);
}

static struct authors authors_of_affinity(const json_t *pod)
{
    const json_t *affinity = JSON_AT(pod, "spec", "affinity");
    struct authors authors = {
        .user = json_object_size(JSON_AT(pod, "spec", "nodeSelector")) > 0 ||
                JSON_AT(affinity, "podAffinity", REQUIRED),
    };

    JSON_EACH (term, JSON_AT(affinity, "nodeAffinity", REQUIRED, "nodeSelectorTerms")) {
        authors.user |= JSON_AT(term, "matchFields") != NULL;
        JSON_EACH (expression, JSON_AT(term, "matchExpressions"))
            note_author(&authors, JSON_TEXT_AT(expression, "key"));
    }
    JSON_EACH (term, JSON_AT(affinity, "podAntiAffinity", REQUIRED))
        note_author(&authors, JSON_TEXT_AT(term, "topologyKey"));
    return authors;
}

static void advise_on_steering(struct report *report, bool has_own_rules)
{
    AUTO_FREE char *release = advice_on_reservation(NULL);

    report_fix(
        report,
        "%s kubefpga keeps the pod off nodes that lack its file, or whose free cards are "
        "reserved for another namespace. `kubectl fpga check` and `devices` show an "
        "administrator which. For a reserved card: %s",
        has_own_rules ? "besides the pod's own rules," : "that affinity is not your own:", release);
}

void explain_scheduler(const struct explanation *work)
{
    const json_t *unscheduled = condition_if(work->pod, "PodScheduled", "False");
    const char *message = JSON_TEXT_AT(unscheduled, "message");
    struct authors authors = authors_of_affinity(work->pod);
    bool may_be_steered = authors.kubefpga && strstr(message, "affinity");
    bool all_was_read = work->inventory->devices.value && work->inventory->nodes.value;

    if (!unscheduled || report_has(work->report, FINDING_FAILED))
        return;
    report_add(work->report, FINDING_FAILED, "the scheduler says: %s", message);
    if (work->has_doubts)
        report_fix(work->report, "that is of all nodes; follow it and the warnings above, or have "
                                 "every node read with --every-node");
    else if (may_be_steered && !all_was_read)
        advise_on_steering(work->report, authors.user);
    else if (may_be_steered && !authors.user)
        report_fix(work->report, "that affinity is kubefpga's, and leaves the pod a node; wait a "
                                 "few seconds, or follow the other reasons in that message");
    else if (work->by_claims && strstr(message, "." DRA_DRIVER))
        report_fix(work->report, "follow that message; if it lasts, have an administrator run: "
                                 "kubectl fpga check");
    else if (!is_about_fpgas(message))
        report_fix(work->report, "it is not FPGAs that are lacking; follow that message");
    else if (work->by_claims && work->inventory->devices.value)
        report_fix(work->report, "if a card has only just become free, wait a few seconds; else "
                                 "see the other reasons in that message, the selectors and "
                                 "constraints of the pod's claims, and kubectl fpga check");
    else if (work->inventory->devices.value)
        report_fix(work->report, "if a card has only just become free, wait a few seconds; else "
                                 "follow the other reasons in that message");
    else if (has_other_reasons(message))
        report_fix(work->report, "nodes without cards count as insufficient too, so follow the "
                                 "other reasons in that message; else the cards are busy, or "
                                 "their agent is down");
    else
        report_fix(work->report, "the cards are busy, or their agent is down; wait, or have an "
                                 "administrator run this command, which then shows who has them");
}
