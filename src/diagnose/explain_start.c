/*
 * From the claim to the running container. An FpgaDevice has the outcome of each step; for those
 * who may not read it, the sentence that the agent gave kubelet tells the step.
 */
#include "explain_steps.h"

#include <kubefpga/objects/labels.h>

struct failure {
    const char *reason; /* of the Prepared condition, or NULL */
    const char *phrase; /* that its messages have, and those of later rows do not */
    bool of_bitstream;
    const char *fix;
};

#define REPLACE_FILE                                                                               \
    "replace the file on the node with `kubefpga bitstream install --force FILE`; the pod then "   \
    "starts by itself"

#define REPLACE_CARD                                                                               \
    "create the pod again to get another card; once this one is repaired or reset, delete its "    \
    "FpgaDevice to have it offered again"

static const struct failure failures[] = {
    { "BitstreamMissing", " is missing; ", true,
      "put the file on the node with `kubefpga bitstream install FILE`, or declare a Bitstream; "
      "the pod then starts by itself" },
    { "BitstreamRejected", "has made a card fail", true, REPLACE_FILE },
    { "BitstreamUntrusted", "signature", true, "have the file signed with a trusted key" },
    { "BitstreamAwaited", "Bitstream ", true, "see its state with: kubectl describe bitstreams" },
    { "BitstreamInvalid", ".gbs", true, REPLACE_FILE },
    { NULL, ".aocx", true, REPLACE_FILE },
    { "PortInUse", "has the port open", false,
      "wait for the process that has the port open to end, or end it" },
    { "WrongFunction", "now holds function", false, "create the pod again" },
    { "LoadFailed", "the card reported", false, REPLACE_CARD },
};

static const struct failure other_failure = {
    .fix = "follow that message; a pod that is created again can get another card",
};

/* By the reason where there is one, and else by the message. */
static const struct failure *find_failure(const char *reason, const char *message)
{
    for (size_t i = 0; i < ARRAY_SIZE(failures); i++) {
        if (reason ? text_equal(reason, failures[i].reason)
                   : strstr(message, failures[i].phrase) != NULL)
            return &failures[i];
    }
    return &other_failure;
}

static bool is_under_way(const char *message)
{
    return strstr(message, "is still being loaded") || strstr(message, "waiting for ");
}

/* How the last attempt to start failed, or NULL if it has not. */
static const struct failure *last_failure(const struct explanation *work, const char **message)
{
    const struct seen *devices = &work->snapshot->devices;

    *message = explain_start_error(work);
    if (work->started)
        return NULL;
    JSON_EACH (device, devices->value) {
        const json_t *prepared = reading_condition(device, "Prepared", "False");

        if (prepared && explain_pod_holds(work, device)) {
            *message = JSON_TEXT_AT(prepared, "message");
            return is_under_way(*message)
                       ? NULL
                       : find_failure(JSON_TEXT_AT(prepared, "reason"), *message);
        }
    }

    if (!devices->value && (*message)[0] && !is_under_way(*message))
        return find_failure(NULL, *message);
    return NULL;
}

/* The devices that the container which is starting has claimed. */
static json_t *claimed_devices(const struct explanation *work)
{
    json_t *claimed = json_array();

    JSON_EACH (device, work->snapshot->devices.value) {
        if (explain_pod_holds(work, device) && JSON_AT(device, "status", "claim"))
            json_array_append(claimed, device);
    }
    return claimed;
}

static bool answers_claim(const json_t *device, const char *answer)
{
    const json_t *given = JSON_AT(device, "spec", answer);
    const json_t *claim = JSON_AT(device, "status", "claim");

    return json_equal(JSON_AT(given, "uid"), JSON_AT(claim, "uid")) &&
           json_equal(JSON_AT(given, "container"), JSON_AT(claim, "container"));
}

static void report_refusal(const struct explanation *work, const char *reason)
{
    report_add(work->report, FINDING_FAILED, "the controller refused it: %s", reason);
    report_fix(work->report, "follow that message; kubelet asks again every few seconds");
}

static void report_unanswered(const struct explanation *work, bool has_claimed)
{
    const struct install *install = &work->snapshot->install;
    const json_t *controller = install_find(&install->deployments, "controller");
    const char *error = explain_start_error(work);

    if (controller && json_integer_value(JSON_AT(controller, "status", "readyReplicas")) == 0) {
        report_add(work->report, FINDING_FAILED,
                   "the controller is not running: %s/%s has no "
                   "ready replica",
                   OBJECT_NAMESPACE(controller), OBJECT_NAME(controller));
        reading_advise_on_daemon(work->report, controller, "controller");
    } else if (strstr(error, "has not answered the claim")) {
        report_add(work->report, FINDING_FAILED, "%s", error);
        report_fix(work->report, "have an administrator run: kubectl fpga check");
    } else if (has_claimed) {
        report_add(work->report, FINDING_WAITING, "the controller has yet to answer the claim");
    } else if (work->snapshot->devices.value || !work->node[0]) {
        report_add(work->report, FINDING_WAITING, "it is asked for when the container starts");
    } else {
        report_add(work->report, FINDING_UNKNOWN, "cannot read FpgaDevices (%s)",
                   seen_why_not(&work->snapshot->devices));
    }
}

void explain_grant(struct explanation *work)
{
    json_auto_t *claimed = claimed_devices(work);
    const char *error = explain_start_error(work);
    const char *refused = strstr(error, "is refused: ");
    bool granted = json_array_size(claimed) > 0;

    if (!explain_needs_mode_other_than_af(work)) {
        report_add(work->report, FINDING_SKIPPED, "mode af needs none");
        return;
    }
    JSON_EACH (device, claimed) {
        if (answers_claim(device, "refusal")) {
            report_refusal(work, JSON_TEXT_AT(device, "spec", "refusal", "reason"));
            return;
        }
        granted = granted && (answers_claim(device, "grant") ||
                              text_equal(JSON_TEXT_AT(device, "status", "mode"), MODE_AF));
    }

    /* The agent turns to the card, and so can fail there, only once it has the grant. */
    if (!work->snapshot->devices.value && !refused)
        granted = text_starts_with(error, "FPGA device ") || strstr(error, "Bitstream ");
    if (granted || work->started)
        report_add(work->report, FINDING_OK, "the controller granted it");
    else if (refused && !work->snapshot->devices.value)
        report_refusal(work, refused + strlen("is refused: "));
    else
        report_unanswered(work, json_array_size(claimed) > 0);
}

static bool is_prepared(const struct explanation *work)
{
    json_auto_t *claimed = claimed_devices(work);

    JSON_EACH (device, claimed) {
        if (!reading_condition(device, "Prepared", "True"))
            return work->started;
    }
    return work->started || json_array_size(claimed) > 0;
}

static bool asks_for_a_load(const struct explanation *work)
{
    for (size_t i = 0; i < work->need_count; i++) {
        if (work->needs[i].mapping->mode == MAPPING_MODE_REGION)
            return true;
    }
    return false;
}

static void report_failure(const struct explanation *work, const struct failure *failure,
                           const char *message)
{
    report_add(work->report, FINDING_FAILED, "on node %s: %s", work->node, message);
    report_fix(work->report, "%s", failure->fix);
}

void explain_bitstream(struct explanation *work)
{
    const char *message = NULL;
    const struct failure *failure = last_failure(work, &message);

    if (failure && failure->of_bitstream)
        report_failure(work, failure, message);
    else if (!asks_for_a_load(work))
        report_add(work->report, FINDING_SKIPPED, "kubefpga loads none in this mode");
    else if (is_prepared(work) || (failure && text_equal(failure->reason, "LoadFailed")))
        report_add(work->report, FINDING_OK, "the node has the function");
    else if (strstr(message, "to be downloaded"))
        report_add(work->report, FINDING_WAITING, "%s", message);
    else
        report_add(work->report, FINDING_WAITING, "the agent looks for it once it has the grant");
}

/* What else holds a container back, such as its image. NULL if nothing does. */
static const json_t *other_obstacle(const json_t *statuses)
{
    JSON_EACH (status, statuses) {
        const char *reason = JSON_TEXT_AT(status, "state", "waiting", "reason");

        if (reason[0] && !text_equal(reason, "ContainerCreating") &&
            !text_equal(reason, "PodInitializing"))
            return status;
    }
    return NULL;
}

/* Returns whether it has found one. */
static bool report_unhealthy_device(const struct explanation *work)
{
    JSON_EACH (device, work->snapshot->devices.value) {
        const json_t *health = reading_condition(device, "Healthy", "False");

        if (health && explain_pod_holds(work, device)) {
            report_add(work->report, FINDING_FAILED, "its device %s is unhealthy: %s",
                       OBJECT_NAME(device), JSON_TEXT_AT(health, "message"));
            report_fix(work->report, "create the pod again to get another card");
            return true;
        }
    }
    return false;
}

void explain_load(struct explanation *work)
{
    const char *message = NULL;
    const struct failure *failure = last_failure(work, &message);
    const json_t *obstacle = other_obstacle(work->statuses);
    const json_t *waiting = JSON_AT(obstacle, "state", "waiting");

    if (failure) {
        report_failure(work, failure, message);
    } else if (report_unhealthy_device(work)) {
        return;
    } else if (work->started) {
        report_add(work->report, FINDING_OK, "every container that asks for an FPGA has started");
    } else if (text_equal(JSON_TEXT_AT(work->pod, "status", "phase"), "Failed")) {
        report_add(work->report, FINDING_FAILED, "the pod failed before it could use its FPGA");
        report_fix(work->report, "see why with kubectl describe, and create it again");
    } else if (obstacle && !(message[0] && strstr(JSON_TEXT_AT(waiting, "message"), message))) {
        report_add(work->report, FINDING_FAILED, "container %s is in %s: %s",
                   JSON_TEXT_AT(obstacle, "name"), JSON_TEXT_AT(waiting, "reason"),
                   JSON_TEXT_AT(waiting, "message"));
        report_fix(work->report, "it is not the FPGA that holds it back; follow that message");
    } else if (message[0]) {
        report_add(work->report, FINDING_WAITING, "kubelet will try again; last time: %s", message);
    } else {
        report_add(work->report, FINDING_WAITING, "the container has not started yet");
    }
}
