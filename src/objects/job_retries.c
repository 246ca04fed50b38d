#include "job_retries.h"

#include <kubefpga/base/text.h>

#include <signal.h>

#define LABEL_JOB_UID "batch.kubernetes.io/controller-uid"

/* A Job takes it off a pod once it has counted that pod's end. */
#define FINALIZER_UNCOUNTED "batch.kubernetes.io/job-tracking"

enum {
    EXIT_SIGNALLED = 128 /* plus the signal's number */
};

static const struct kube_resource kube_jobs = { "batch/v1", "jobs" };

static const struct pick_field job_spec_fields[] = {
    { PICK_KEY("backoffLimit") },
    { PICK_KEY("backoffLimitPerIndex") },
    { PICK_KEY("completions") },
    { PICK_KEY("podFailurePolicy"), .type = PICK_ANY },
    { 0 },
};

static const struct pick_field job_fields[] = {
    { PICK_KEY("spec"), .type = PICK_OBJECT, .fields = job_spec_fields },
    { PICK_KEY("status"), .type = PICK_ANY },
    { 0 },
};

static const struct pick_field pod_metadata_fields[] = {
    { PICK_KEY("deletionTimestamp") },
    { PICK_KEY("finalizers"), .type = PICK_ANY },
    { 0 },
};

static const struct pick_field pod_status_fields[] = { { PICK_KEY("phase") }, { 0 } };

static const struct pick_field pod_fields[] = {
    { PICK_KEY("metadata"), .type = PICK_OBJECT, .fields = pod_metadata_fields },
    { PICK_KEY("status"), .type = PICK_OBJECT, .fields = pod_status_fields },
    { 0 },
};

bool job_is_owner(const json_t *owner_reference)
{
    return text_equal(JSON_TEXT_AT(owner_reference, "apiVersion"), kube_jobs.api_version) &&
           text_equal(JSON_TEXT_AT(owner_reference, "kind"), "Job");
}

static bool lists(const json_t *texts, const char *wanted)
{
    const json_t *text;
    size_t i;

    json_array_foreach (texts, i, text) {
        if (text_equal(json_text_or_empty(text), wanted))
            return true;
    }
    return false;
}

static int gather_failure(json_t *pod, void *uids, struct error *err)
{
    const char *phase = JSON_TEXT_AT(pod, "status", "phase");
    bool fails = text_equal(phase, "Failed") ||
                 (JSON_AT(pod, "metadata", "deletionTimestamp") && !text_equal(phase, "Succeeded"));

    (void)err;
    if (fails && lists(JSON_AT(pod, "metadata", "finalizers"), FINALIZER_UNCOUNTED))
        json_array_append_new(uids, json_string(JSON_TEXT_AT(pod, "metadata", "uid")));
    return 0;
}

static void add_uncounted(json_t *job, json_t *uids)
{
    json_t *uid;
    size_t i;

    json_array_foreach (JSON_AT(job, "status", "uncountedTerminatedPods", "failed"), i, uid) {
        if (!lists(uids, json_text_or_empty(uid)))
            json_array_append(uids, uid);
    }
    json_object_set_new(JSON_AT(job, "status"), "uncountedTerminatedPods",
                        json_pack("{s:O}", "failed", uids));
}

int job_fetch(struct kube_client *client, const char *namespace, const json_t *owner_reference,
              const struct kube_limits *limits, json_t **job, struct error *err)
{
    AUTO_FREE char *selector = xasprintf(LABEL_JOB_UID "=%s", JSON_TEXT_AT(owner_reference, "uid"));
    const struct kube_target pods = { &kube_pods, namespace, .label_selector = selector,
                                      .fields = { pod_fields } };
    const struct kube_target target = { &kube_jobs, namespace,
                                        JSON_TEXT_AT(owner_reference, "name"),
                                        .fields = { job_fields } };
    json_auto_t *failures = json_array();

    /* In this order, a failure that the Job counts meanwhile is seen twice rather than never. */
    if (kube_list(client, &pods, gather_failure, failures, limits, err) < 0)
        return -1;
    *job = kube_get(client, &target, limits, err);
    if (!*job)
        return err->code == KUBE_NOT_FOUND ? 0 : -1;
    add_uncounted(*job, failures);
    return 0;
}

static bool matches_exit_code(const json_t *requirement, int code)
{
    bool is_listed = false;
    const json_t *value;
    size_t i;

    json_array_foreach (JSON_AT(requirement, "values"), i, value)
        is_listed |= json_integer_value(value) == code;
    return is_listed == text_equal(JSON_TEXT_AT(requirement, "operator"), "In");
}

/* Which signal ends the pod is not known, so a rule on exit codes counts only against it. */
static bool applies_to_eviction(const json_t *rule)
{
    const json_t *on_exit = JSON_AT(rule, "onExitCodes");
    const json_t *pattern;
    size_t i;

    if (on_exit) {
        bool on_term = matches_exit_code(on_exit, EXIT_SIGNALLED + SIGTERM);
        bool on_kill = matches_exit_code(on_exit, EXIT_SIGNALLED + SIGKILL);

        return text_equal(JSON_TEXT_AT(rule, "action"), "Ignore") ? on_term && on_kill
                                                                  : on_term || on_kill;
    }
    json_array_foreach (JSON_AT(rule, "onPodConditions"), i, pattern) {
        if (text_equal(JSON_TEXT_AT(pattern, "type"), "DisruptionTarget") &&
            TEXT_IS_ONE_OF(JSON_TEXT_AT(pattern, "status"), "True", ""))
            return true;
    }
    return false;
}

static const char *failure_action(const json_t *job)
{
    const json_t *rule;
    size_t i;

    json_array_foreach (JSON_AT(job, "spec", "podFailurePolicy", "rules"), i, rule) {
        if (applies_to_eviction(rule))
            return JSON_TEXT_AT(rule, "action");
    }
    return "Count";
}

static bool has_retry_left(const json_t *pod, const json_t *job)
{
    const json_t *per_index = JSON_AT(job, "spec", "backoffLimitPerIndex");
    const char *of_index = JSON_TEXT_AT(pod, "metadata", "annotations", ANNOTATION_INDEX_FAILURES);
    size_t uncounted = json_array_size(JSON_AT(job, "status", "uncountedTerminatedPods", "failed"));
    json_int_t failed =
        json_integer_value(JSON_AT(job, "status", "failed")) + (json_int_t)uncounted;

    if (per_index && strtoll(of_index, NULL, 10) >= json_integer_value(per_index))
        return false;
    return failed < json_integer_value(JSON_AT(job, "spec", "backoffLimit"));
}

/* To a Job, an evicted pod is one that has failed. */
const char *job_why_unreplaced(const json_t *job, const json_t *pod)
{
    const char *action = failure_action(job);

    if (!JSON_AT(job, "spec", "completions") &&
        json_integer_value(JSON_AT(job, "status", "succeeded")) > 0)
        return "its Job starts no more pods, since one has succeeded";
    if (text_equal(action, "Ignore"))
        return NULL;
    if (!text_equal(action, "Count"))
        return "its Job would fail, by its podFailurePolicy";
    return has_retry_left(pod, job) ? NULL : "its Job has no retry left, and would fail";
}
