/* Whether the daemons' pods run. */
#include "advice.h"
#include "check_steps.h"

#include <kubefpga/base/clock.h>

#define POD_SECURITY_LABEL "pod-security.kubernetes.io/enforce"

enum {
    /* The Lease has the leader's time, and this machine's clock may be ahead of it. */
    CLOCK_SKEW_SECONDS = 60
};

static const char *advice_on_container(const char *reason)
{
    if (strstr(reason, "Image"))
        return "correct image.repository and image.tag, or let the node pull it, as with "
               "global.imagePullSecrets";
    if (text_equal(reason, "CrashLoopBackOff"))
        return "read why it ended with: kubectl logs --previous -n NAMESPACE POD";
    return "follow that message";
}

/* Only the nodes that are down were kept. */
static bool is_on_dead_node(const struct check_snapshot *snapshot, const json_t *pod)
{
    return inventory_find_node(&snapshot->inventory, JSON_TEXT_AT(pod, "spec", "nodeName"));
}

/* Says which of a daemon's pods are not ready, and gathers those that will not be without help. */
static void survey_pods(const struct check_snapshot *snapshot, const json_t *workload,
                        struct listing *unready, struct troubles *stuck)
{
    JSON_EACH (pod, snapshot->install.pods.value) {
        json_auto_t *statuses = reading_container_statuses(pod);
        const json_t *waiting = JSON_AT(reading_stuck_container(statuses), "state", "waiting");
        const json_t *unscheduled = condition_if(pod, "PodScheduled", "False");

        if (!text_equal(install_component_of(pod), install_component_of(workload)) ||
            !text_equal(OBJECT_NAMESPACE(pod), OBJECT_NAMESPACE(workload)) ||
            JSON_AT(pod, "metadata", "deletionTimestamp") || reading_pod_has_ended(pod) ||
            reading_pod_is_ready(pod))
            continue;
        if (waiting && !is_on_dead_node(snapshot, pod))
            troubles_add(stuck, advice_on_container(JSON_TEXT_AT(waiting, "reason")),
                         "%s/%s is in %s (%s)", OBJECT_NAMESPACE(pod), OBJECT_NAME(pod),
                         JSON_TEXT_AT(waiting, "reason"), JSON_TEXT_AT(waiting, "message"));
        else if (unscheduled)
            listing_add(unready, "%s has no node (%s)", OBJECT_NAME(pod),
                        JSON_TEXT_AT(unscheduled, "message"));
        else
            listing_add(unready, "%s is not", OBJECT_NAME(pod));
    }
}

static void report_shortfall(struct report *report, enum finding_status status, const char *count,
                             const json_t *workload, struct listing *causes)
{
    report_add(report, status, "%s are ready%s%s", count, listing_count(causes) > 0 ? ": " : "",
               listing_text(causes));
    reading_advise_on_daemon(report, workload, install_component_of(workload));
}

/* The counts alone would miss a rollout that is stuck, since the old pods stay ready. */
bool check_replicas(const struct checking *work, const json_t *deployment)
{
    json_int_t wanted = json_integer_value(JSON_AT(deployment, "spec", "replicas"));
    json_int_t ready = json_integer_value(JSON_AT(deployment, "status", "readyReplicas"));
    const json_t *refusal = condition_if(deployment, "ReplicaFailure", "True");
    const json_t *stall = refusal ?: condition_if(deployment, "Progressing", "False");
    AUTO_FREE char *count = xasprintf("%lld of %lld replicas", ready, wanted);
    AUTO_LISTING struct listing causes = { 0 };
    AUTO_TROUBLES struct troubles stuck = { 0 };

    if (stall)
        listing_add(&causes, "its rollout has stopped (%s)", JSON_TEXT_AT(stall, "message"));
    survey_pods(work->snapshot, deployment, &causes, &stuck);
    troubles_report(&stuck, work->report, FINDING_FAILED, "cannot run");
    if (ready == 0 || ready < wanted || listing_count(&causes) > 0)
        report_shortfall(work->report, ready == 0 || stall ? FINDING_FAILED : FINDING_WARNING,
                         count, deployment, &causes);
    return ready > 0;
}

static bool lease_is_held(const json_t *lease, int64_t now_seconds)
{
    const json_t *spec = JSON_AT(lease, "spec");
    int64_t duration = json_integer_value(JSON_AT(spec, "leaseDurationSeconds"));
    struct timestamp oldest =
        clock_format_micros((now_seconds - duration - CLOCK_SKEW_SECONDS) * 1000000);

    return JSON_TEXT_AT(spec, "holderIdentity")[0] &&
           strcmp(JSON_TEXT_AT(spec, "renewTime"), oldest.text) >= 0;
}

/* Returns NULL after adding a finding that says why there is none. */
static const json_t *find_daemon(struct report *report, const struct seen *workloads,
                                 const char *plural, const char *component)
{
    const json_t *workload = install_find(workloads, component);

    if (reading_was_read(report, workloads, plural) && !workload) {
        report_add(report, FINDING_FAILED, "not installed");
        reading_advise_on_daemon(report, NULL, component);
    }
    return workload;
}

void check_controller(const struct checking *work)
{
    const struct seen *lease = &work->snapshot->lease;
    const json_t *deployment = find_daemon(work->report, &work->snapshot->install.deployments,
                                           "Deployments", "controller");

    if (!deployment || !check_replicas(work, deployment))
        return;
    if (lease->failure.code != KUBE_NOT_FOUND &&
        !reading_was_read(work->report, lease, "its Lease"))
        return;
    if (lease_is_held(lease->value, work->now_seconds)) {
        report_add(work->report, FINDING_OK, "%s leads",
                   JSON_TEXT_AT(lease->value, "spec", "holderIdentity"));
        return;
    }
    report_add(work->report, FINDING_FAILED, "no replica holds the Lease");
    report_fix(work->report, "read the log: kubectl logs -n %s deployment/%s",
               OBJECT_NAMESPACE(deployment), OBJECT_NAME(deployment));
}

/* The label tells before any pod is refused; the Event also where the level is the default. */
static bool report_pod_security(const struct checking *work, const json_t *agent, bool all_running)
{
    const struct check_snapshot *snapshot = work->snapshot;
    const char *level =
        JSON_TEXT_AT(snapshot->agent_namespace.value, "metadata", "labels", POD_SECURITY_LABEL);
    const char *refusal = reading_creation_failure(agent, snapshot->agent_events.value, NULL);

    if (text_equal(level, "privileged") ||
        (!level[0] && (all_running || !strstr(refusal, "violates PodSecurity"))))
        return false;
    report_add(work->report, all_running ? FINDING_WARNING : FINDING_FAILED,
               "Pod Security %s the agent, which is privileged, in namespace %s",
               all_running ? "will block any new pod of" : "blocks", OBJECT_NAMESPACE(agent));
    report_fix(work->report,
               "kubectl label --overwrite namespace %s " POD_SECURITY_LABEL "=privileged",
               OBJECT_NAMESPACE(agent));
    return true;
}

static bool a_card_lacks_its_agent(const struct check_snapshot *snapshot)
{
    json_auto_t *ready = reading_ready_agents(&snapshot->install);

    INVENTORY_EACH (port, &snapshot->inventory) {
        if (!json_object_get(ready, port->device->node))
            return true;
    }
    return false;
}

/* Agents run on every node, and in a large cluster some node without a card is always down. */
static bool shortfall_matters(const struct check_snapshot *snapshot, json_int_t ready)
{
    bool no_card_found = snapshot->inventory.devices.value && snapshot->inventory.count == 0;

    return ready == 0 || no_card_found || a_card_lacks_its_agent(snapshot);
}

void check_agents(const struct checking *work)
{
    const struct check_snapshot *snapshot = work->snapshot;
    const json_t *agent =
        find_daemon(work->report, &snapshot->install.daemon_sets, "DaemonSets", "agent");
    json_int_t wanted = json_integer_value(JSON_AT(agent, "status", "desiredNumberScheduled"));
    json_int_t ready = json_integer_value(JSON_AT(agent, "status", "numberReady"));
    const char *refusal = reading_creation_failure(agent, snapshot->agent_events.value, NULL);
    bool all_running = wanted > 0 && ready >= wanted;
    AUTO_FREE char *count = xasprintf("%lld of %lld", ready, wanted);
    AUTO_LISTING struct listing causes = { 0 };
    AUTO_TROUBLES struct troubles stuck = { 0 };

    if (!agent)
        return;
    reading_was_read(work->report, &snapshot->install.pods, "the daemons' pods");
    survey_pods(snapshot, agent, &causes, &stuck);
    /* Also where no card is known: an agent that has never run has found none. */
    troubles_report(&stuck, work->report, FINDING_FAILED, "cannot run");
    if (all_running && stuck.count == 0)
        report_add(work->report, FINDING_OK, "%s are ready", count);
    if (report_pod_security(work, agent, all_running) || all_running)
        return;

    if (refusal[0])
        listing_add(&causes, "%s", refusal);
    if (wanted == 0)
        listing_add(&causes, "no node matches agent.nodeSelector");
    report_shortfall(work->report,
                     shortfall_matters(snapshot, ready) ? FINDING_FAILED : FINDING_WARNING, count,
                     agent, &causes);
}
