#include "explain_steps.h"

#include <kubefpga/mapping/demand.h>
#include <kubefpga/objects/dra.h>

/* An FpgaDevice names only one of the pods that share a ResourceClaim. */
static bool shares_claim(const struct explanation *work, const struct device *device)
{
    if (!device->claim.resource_claim.name[0] || !text_equal(work->node, device->node) ||
        !text_equal(work->namespace, device->claim.namespace) ||
        TEXT_IS_ONE_OF(JSON_TEXT_AT(work->pod, "status", "phase"), "Succeeded", "Failed"))
        return false;
    JSON_EACH (entry, JSON_AT(work->pod, "spec", "resourceClaims")) {
        if (text_equal(dra_pod_claim_name(work->pod, JSON_TEXT_AT(entry, "name")),
                       device->claim.resource_claim.name))
            return true;
    }
    return false;
}

bool explain_pod_holds(const struct explanation *work, const struct inventory_port *port)
{
    const char *uid = JSON_TEXT_AT(work->pod, "metadata", "uid");

    return uid[0] && (text_equal(port->device->holder.uid, uid) ||
                      text_equal(port->device->claim.uid, uid) || shares_claim(work, port->device));
}

const json_t *explain_find_mapping(const struct explanation *work, const char *name)
{
    JSON_EACH (object, work->snapshot->mappings.value) {
        if (text_equal(OBJECT_NAME(object), name) && reading_current_condition(object, "Available"))
            return object;
    }
    return NULL;
}

const json_t *explain_pod_event(const struct explanation *work, const char *reason)
{
    const char *uid = JSON_TEXT_AT(work->pod, "metadata", "uid");

    return reading_newest_event(json_object_get(work->snapshot->pod_failures, uid), reason);
}

bool explain_devices_were_read(const struct explanation *work)
{
    return reading_was_read(work->report, &work->inventory->devices, "FpgaDevices");
}

/* Kubelet's own words around the agent's answer, or for an agent that it does not know. */
static bool is_about_agent(const char *message)
{
    return strstr(message, "PreStartContainer") || strstr(message, "endpoint not found in cache");
}

static const char *hook_error_in_status(const json_t *statuses)
{
    JSON_EACH (status, statuses) {
        const char *message = JSON_TEXT_AT(status, "state", "waiting", "message");

        if (is_about_agent(message))
            return message;
    }
    return NULL;
}

static bool awaits_sandbox(const json_t *pod)
{
    return JSON_AT(pod, "spec", "resourceClaims") && !reading_pod_has_ended(pod) &&
           condition_if(pod, POD_HAS_SANDBOX, "False");
}

/* The status shows a hook's error only between kubelet's attempts, and a claim's never. */
static struct answer last_answer(const struct explanation *work)
{
    const json_t *event = explain_pod_event(work, "Failed");
    const json_t *unprepared = explain_pod_event(work, "FailedPrepareDynamicResources");
    const char *text = hook_error_in_status(work->statuses);
    struct answer answer = { .sentence = "" };

    if (!text && is_about_agent(JSON_TEXT_AT(event, "message")))
        text = JSON_TEXT_AT(event, "message");
    if (unprepared && awaits_sandbox(work->pod))
        text = JSON_TEXT_AT(unprepared, "message");
    if (!text || work->started)
        return answer;

    const char *description = strstr(text, "desc = ");
    answer.reason =
        reason_find(description ? description + strlen("desc = ") : text, &answer.sentence);
    return answer;
}

/* One that waits to be restarted has run, unless it is the agent that holds it back. */
static bool container_has_run(const json_t *statuses, const char *name)
{
    JSON_EACH (status, statuses) {
        const json_t *state = JSON_AT(status, "state");

        if (text_equal(JSON_TEXT_AT(status, "name"), name))
            return JSON_AT(state, "running") || JSON_TEXT_AT(state, "terminated", "startedAt")[0] ||
                   text_equal(JSON_TEXT_AT(state, "waiting", "reason"), "CrashLoopBackOff");
    }
    return false;
}

/* The containers that ask for an FPGA, or have a claim, which may be for one. */
static json_t *find_users(const json_t *pod)
{
    static const char *const lists[] = { "initContainers", "containers" };
    AUTO(pod_demand_free) struct pod_demand *demand = pod_demand_from_json(pod);
    json_t *users = json_array();

    for (size_t i = 0; i < demand->container_count; i++) {
        const struct container_demand *user = &demand->containers[i];

        json_array_append(
            users,
            json_array_get(JSON_AT(pod, "spec", container_kind_list(user->kind)), user->position));
    }
    for (size_t i = 0; demand->container_count == 0 && i < ARRAY_SIZE(lists); i++) {
        JSON_EACH (container, JSON_AT(pod, "spec", lists[i])) {
            if (JSON_AT(container, "resources", "claims"))
                json_array_append(users, container);
        }
    }
    return users;
}

static bool has_started(const json_t *pod, const json_t *statuses)
{
    json_auto_t *users = find_users(pod);

    JSON_EACH (container, users) {
        if (!container_has_run(statuses, JSON_TEXT_AT(container, "name")))
            return false;
    }
    return json_array_size(users) > 0 && !awaits_sandbox(pod);
}

static void run_steps(struct explanation *work)
{
    static const struct {
        const char *name;
        void (*run)(struct explanation *work);
    } steps[] = {
        { "mapping", explain_mapping },     { "nodes", explain_nodes },
        { "devices", explain_devices },     { "grant", explain_grant },
        { "bitstream", explain_bitstream }, { "load", explain_load },
    };

    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        work->report->step = steps[i].name;
        if (report_has(work->report, FINDING_FAILED) || (i > 0 && work->need_count == 0))
            report_add(work->report, FINDING_SKIPPED, "not reached");
        else
            steps[i].run(work);
    }
}

static void advise_on_containers(const struct explanation *work)
{
    json_auto_t *users = find_users(work->pod);

    work->report->step = "container";
    JSON_EACH (container, users)
        explain_container(work, container);
}

static void explanation_release(struct explanation *work)
{
    for (size_t i = 0; i < work->need_count; i++)
        mapping_release(work->needs[i].mapping);
    free(work->needs);
    json_decref(work->functions);
    json_decref(work->statuses);
}
#define AUTO_EXPLANATION __attribute__((cleanup(explanation_release)))

static struct explanation begin(const struct explain_snapshot *snapshot, const json_t *pod,
                                const struct inventory *inventory, struct report *report)
{
    const json_t *subject = pod ?: JSON_AT(snapshot->workload, "spec", "template");
    struct explanation work = {
        .snapshot = snapshot,
        .inventory = inventory,
        .report = report,
        .pod = subject,
        .is_template = !pod,
        .namespace = OBJECT_NAMESPACE(pod ?: snapshot->workload),
        .node = JSON_TEXT_AT(pod, "spec", "nodeName"),
        .statuses = reading_container_statuses(subject),
    };

    work.started = has_started(subject, work.statuses);
    work.answer = last_answer(&work);
    return work;
}

void explain_pod(const struct explain_snapshot *snapshot, const json_t *pod, bool with_advice,
                 struct report *report)
{
    const struct inventory inventory =
        inventory_of_node(&snapshot->inventory, JSON_TEXT_AT(pod, "spec", "nodeName"));
    AUTO_EXPLANATION struct explanation work = begin(snapshot, pod, &inventory, report);

    run_steps(&work);
    if (with_advice)
        advise_on_containers(&work);
}

void explain_each_need(const struct explain_snapshot *snapshot, const json_t *pod,
                       need_visitor *visit, void *context)
{
    AUTO_REPORT struct report unread = { 0 };
    AUTO_EXPLANATION struct explanation work = begin(snapshot, pod, &snapshot->inventory, &unread);

    explain_mapping(&work);
    for (size_t i = 0; i < work.need_count && !report_has(&unread, FINDING_FAILED); i++)
        visit(&work, &work.needs[i], context);
}

void explain_decide(const struct explain_snapshot *snapshot, struct report *report)
{
    if (snapshot->workload)
        explain_workload(snapshot, report);
    else
        explain_pod(snapshot, json_array_get(snapshot->pods.value, 0), true, report);
}
