/* Whether a workload's pods are created, and which of them is worst off. */
#include "explain_steps.h"

/* What cannot be read says nothing against one pod rather than another. */
enum plight {
    PLIGHT_NONE,
    PLIGHT_WARNED,
    PLIGHT_WAITING,
    PLIGHT_FAILED,
};

struct survey {
    const json_t *worst; /* NULL without pods */
    enum plight plight;
    const json_t *newest;
    struct listing failing;
};

static enum plight plight_of(const struct explain_snapshot *snapshot, const json_t *pod)
{
    AUTO_REPORT struct report report = { 0 };

    explain_pod(snapshot, pod, false, &report);
    if (report_has(&report, FINDING_FAILED))
        return PLIGHT_FAILED;
    if (report_has(&report, FINDING_WAITING))
        return PLIGHT_WAITING;
    return report_has(&report, FINDING_WARNING) ? PLIGHT_WARNED : PLIGHT_NONE;
}

static const char *creation_time(const json_t *pod)
{
    return JSON_TEXT_AT(pod, "metadata", "creationTimestamp");
}

static struct survey survey_pods(const struct explain_snapshot *snapshot)
{
    struct survey survey = { 0 };

    JSON_EACH (pod, snapshot->pods.value) {
        enum plight plight = plight_of(snapshot, pod);

        if (!survey.worst || plight > survey.plight) {
            survey.worst = pod;
            survey.plight = plight;
        }
        if (strcmp(creation_time(pod), creation_time(survey.newest)) > 0)
            survey.newest = pod;
        if (plight == PLIGHT_FAILED)
            listing_add(&survey.failing, "%s", OBJECT_NAME(pod));
    }
    return survey;
}

static void report_denial(struct report *report, const char *denial, const char *namespace)
{
    bool is_denied =
        strstr(denial, INSTALL_WEBHOOK_DENIED) && !strstr(denial, INSTALL_PRIVATE_CALL_FAILED);

    report_add(report, FINDING_FAILED, "its pods are not being created: %s", denial);
    if (is_denied && strstr(denial, "ResourceQuota \""))
        report_fix(report, "have an administrator correct the quota, as that message says");
    else if (is_denied)
        report_fix(report,
                   "correct the pod template, or add the mapping to namespace %s; Kubernetes "
                   "tries again by itself, after a pause that grows to several minutes",
                   namespace);
    else if (strstr(denial, INSTALL_POLICY_DENIED))
        report_fix(report, "have an administrator run `kubectl fpga check`, and if that passes, "
                           "follow that message");
    else if (strstr(denial, INSTALL_WEBHOOK_QUOTED))
        report_fix(report, "the webhook does not answer; have an administrator run: "
                           "kubectl fpga check");
    else
        report_fix(report, "it is not kubefpga that refuses them; follow that message");
}

static void report_choice(struct report *report, struct survey *survey, size_t pod_count)
{
    size_t failing = listing_count(&survey->failing);

    if (failing > 1)
        report_add(report, FINDING_OK,
                   "%zu of its %zu pods fail (%s); the steps below are for its pod %s", failing,
                   pod_count, listing_text(&survey->failing), OBJECT_NAME(survey->worst));
    else if (pod_count > 1)
        report_add(report, FINDING_OK,
                   "the steps below are for its pod %s; none of the other %zu is worse off",
                   OBJECT_NAME(survey->worst), pod_count - 1);
    else
        report_add(report, FINDING_OK, "the steps below are for its pod %s",
                   OBJECT_NAME(survey->worst));
}

void explain_workload(const struct explain_snapshot *snapshot, struct report *report)
{
    const struct seen *unread = snapshot->pods.value ? &snapshot->workload_events : &snapshot->pods;
    struct survey survey = survey_pods(snapshot);
    const char *denial = reading_creation_failure(snapshot->workload,
                                                  snapshot->workload_events.value, survey.newest);

    report->step = "admission";
    if (denial[0])
        report_denial(report, denial, OBJECT_NAMESPACE(snapshot->workload));
    else if (survey.worst)
        report_choice(report, &survey, json_array_size(snapshot->pods.value));
    else if (!unread->value)
        report_add(report, FINDING_UNKNOWN,
                   "cannot read its %s (%s); the steps below are for its pod template",
                   snapshot->pods.value ? "Events" : "pods", seen_why_not(unread));
    else
        report_add(report, FINDING_WAITING,
                   "no pod of it was found; the steps below are for its pod template");
    explain_pod(snapshot, survey.worst, true, report);
    listing_release(&survey.failing);
}
