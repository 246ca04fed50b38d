/*
 * From the claim to the running container. An FpgaDevice has the outcome of each step; for those
 * who may not read it, the reason in the agent's answer to kubelet tells the step.
 */
#include "advice.h"
#include "explain_steps.h"

enum stage {
    STAGE_UNKNOWN,
    STAGE_GRANT,
    STAGE_BITSTREAM,
    STAGE_LOAD,
};

struct advice {
    enum reason reason;
    enum stage stage;
    const char *fix; /* for one who may read only the pod; NULL for work that is under way */
};

#define ANOTHER_CARD "follow that message; a pod that is created again can get another card"

/* A file that is placed by hand does not replace one that a Bitstream declares. */
#define INSTALL_FILE "replace the file on the node with `kubefpga bitstream install --force FILE`"
#define DECLARE_FILE "put a good build's url and sha256 into"
#define REPLACE_FILE "if a Bitstream declares the file, " DECLARE_FILE " that; else " INSTALL_FILE

static const struct advice advices[] = {
    { REASON_CLAIM_UNANSWERED, STAGE_GRANT, "have an administrator run: kubectl fpga check" },
    { REASON_CLAIM_REFUSED, STAGE_GRANT, "follow that message; kubelet asks again by itself" },

    { REASON_BITSTREAM_AWAITED, STAGE_BITSTREAM, NULL },
    { REASON_BITSTREAM_UNDELIVERED, STAGE_BITSTREAM,
      "have an administrator follow that message, or run: kubectl describe bitstreams" },
    { REASON_BITSTREAM_MISSING, STAGE_BITSTREAM,
      ADVICE_ON_MISSING_FILE "; the pod then starts by itself" },
    { REASON_BITSTREAM_INVALID, STAGE_BITSTREAM, REPLACE_FILE },
    { REASON_BITSTREAM_REJECTED, STAGE_BITSTREAM, REPLACE_FILE },
    { REASON_BITSTREAM_UNTRUSTED, STAGE_BITSTREAM,
      "have the file signed with a key in delivery.publicKeys, and put the signature into its "
      "Bitstream, or beside it in the store, under its name plus .sig" },

    { REASON_LOADING, STAGE_LOAD, NULL },
    { REASON_MISSING, STAGE_LOAD, ANOTHER_CARD },
    { REASON_UNHEALTHY, STAGE_LOAD, ANOTHER_CARD },
    { REASON_RENAMED, STAGE_LOAD, ANOTHER_CARD },
    { REASON_PORT_IN_USE, STAGE_LOAD,
      "wait for the process or the pod that still has the port to end, or end it" },
    { REASON_CARD_RESERVED, STAGE_LOAD, "create the pod again to get another card" },
    { REASON_MEMORY_NOT_CLEARED, STAGE_LOAD,
      "create the pod again to get another card, or run `kubefpga reset` on this one; teams that "
      "trust each other can set agent.shareCardMemory" },
    { REASON_CLOCKS_UNFIT, STAGE_LOAD,
      "have an administrator follow that message, and the pod starts by itself; or create it "
      "again to get another card" },
    { REASON_WRONG_FUNCTION, STAGE_LOAD, "create the pod again" },
    { REASON_LOAD_FAILED, STAGE_LOAD,
      "wait for the card to be reset, which the agent does unless agent.autoReset is off; or "
      "create the pod again to get another card" },
};

static struct advice advice_for(enum reason reason)
{
    for (size_t i = 0; i < ARRAY_SIZE(advices); i++) {
        if (advices[i].reason == reason)
            return advices[i];
    }
    return (struct advice){ reason, STAGE_UNKNOWN, ANOTHER_CARD };
}

/* The agent gives these before it has made a claim, so no device shows them. */
static bool may_precede_claim(enum reason reason)
{
    return reason == REASON_CONTAINER_UNKNOWN || reason == REASON_NOT_OFFERED ||
           reason == REASON_PORT_IN_USE;
}

/* What holds the container back now. Kubelet's last answer may be older than the devices' word. */
static struct answer find_setback(const struct explanation *work)
{
    bool has_claimed = false;

    INVENTORY_EACH (port, work->inventory) {
        const struct device *device = port->device;

        if (!explain_pod_holds(work, port))
            continue;
        has_claimed |= device->claim.uid[0] != '\0';
        if (!work->started && device->unprepared_because[0])
            return (struct answer){ device->unprepared, device->unprepared_because, device };
    }
    if (!work->inventory->devices.value || (!has_claimed && may_precede_claim(work->answer.reason)))
        return work->answer;
    return (struct answer){ .sentence = "" };
}

static char *how_to_replace_file(const struct explanation *work, const struct device *device)
{
    const char *name;

    /* The spec of a whole card does not name the function that wipes its ports. */
    if (!device || (explain_node_reports(work, device) &&
                    (!work->snapshot->bitstreams.value || !device->function.afu_id[0])))
        return xstrdup(REPLACE_FILE);
    if (explain_find_delivery(work, device, device->function.afu_id, device->function.bitstream,
                              &name))
        return xasprintf(DECLARE_FILE " Bitstream %s", name);
    return xstrdup(INSTALL_FILE);
}

/* From kubelet's next attempt on, the agent calls the port of a failed load unhealthy. */
static bool card_blames_file(struct answer setback)
{
    const struct device *device = setback.device;

    return (setback.reason == REASON_LOAD_FAILED || setback.reason == REASON_UNHEALTHY) && device &&
           device->failure_blames_file &&
           text_equal(device->rare->failed_bitstream.store_id, device->function.afu_id);
}

/* Makes the table's advice exact, where the device and the Bitstreams could be read. */
static void advise(const struct explanation *work, struct answer setback, const char *general)
{
    const struct device *device = setback.device;
    const char *name = NULL;
    const struct bitstream_report *delivery =
        device ? explain_find_delivery(work, device, device->function.afu_id,
                                       device->function.bitstream, &name)
               : NULL;
    AUTO_FREE char *replace = how_to_replace_file(work, device);
    AUTO_FREE char *release = advice_on_reservation(device);
    enum reason reason = setback.reason;

    if (reason == REASON_BITSTREAM_INVALID || reason == REASON_BITSTREAM_REJECTED)
        report_fix(work->report, "%s; the pod then starts by itself", replace);
    else if (reason == REASON_BITSTREAM_UNDELIVERED && delivery && delivery->failure)
        report_fix(work->report, "%s", advice_on_delivery(delivery->failure->reason));
    else if (card_blames_file(setback))
        report_fix(work->report, "the card blames the file, so no other will try it: %s; then %s",
                   replace, advice_for(REASON_LOAD_FAILED).fix);
    else if (reason == REASON_CARD_RESERVED && (!device || device->reserved_at[0]))
        report_fix(work->report, "%s; or, %s", general, release);
    else
        report_fix(work->report, "%s", general);
}

static void report_setback(const struct explanation *work, struct answer setback)
{
    const char *fix = advice_for(setback.reason).fix;

    report_add(work->report, fix ? FINDING_FAILED : FINDING_WAITING, "on node %s: %s", work->node,
               setback.sentence);
    if (fix)
        advise(work, setback, fix);
}

/* How the ports stand that the container which is starting has claimed. */
struct claims {
    size_t count;
    size_t granted;
    size_t prepared;
    const char *refusal; /* or NULL */
};

static struct claims count_claims(const struct explanation *work)
{
    struct claims claims = { 0 };

    INVENTORY_EACH (port, work->inventory) {
        const struct device *device = port->device;

        if (!device->claim.uid[0] || !explain_pod_holds(work, port))
            continue;
        claims.count++;
        claims.prepared += device->prepared;
        claims.granted += device_claim_is_granted(device);
        /* Each attempt renews the claim, and a refusal of the last one is still the news. */
        if (device_refuses(device, device->claim.uid, device->claim.container,
                           device->refusal.claimed_at))
            claims.refusal = device->refusal.reason;
    }
    return claims;
}

static void report_unanswered(const struct explanation *work, bool has_claimed)
{
    const json_t *controller = install_find(&work->snapshot->install.deployments, "controller");

    if (controller && json_integer_value(JSON_AT(controller, "status", "readyReplicas")) == 0) {
        report_add(work->report, FINDING_FAILED,
                   "the controller is not running: %s/%s has no ready replica",
                   OBJECT_NAMESPACE(controller), OBJECT_NAME(controller));
        reading_advise_on_daemon(work->report, controller, "controller");
    } else if (work->answer.reason == REASON_CLAIM_UNANSWERED) {
        report_setback(work, work->answer);
    } else if (has_claimed) {
        report_add(work->report, FINDING_WAITING, "the controller has yet to answer the claim");
    } else if (!work->node[0] || explain_devices_were_read(work)) {
        report_add(work->report, FINDING_WAITING, "it is asked for when the container starts");
    }
}

void explain_grant(struct explanation *work)
{
    struct claims claims = count_claims(work);
    struct answer setback = find_setback(work);
    /* The agent turns to the file and the card only once it has the grant. */
    bool granted = work->inventory->devices.value
                       ? claims.count > 0 && claims.granted == claims.count
                       : advice_for(setback.reason).stage > STAGE_GRANT;

    if (claims.refusal) {
        report_add(work->report, FINDING_FAILED, "the controller refused it: %s", claims.refusal);
        report_fix(work->report, "%s", advice_for(REASON_CLAIM_REFUSED).fix);
    } else if (granted || work->started) {
        report_add(work->report, FINDING_OK, "the controller granted it");
    } else if (setback.reason == REASON_CLAIM_REFUSED) {
        report_setback(work, setback);
    } else {
        report_unanswered(work, claims.count > 0);
    }
}

static bool asks_for_a_function(const struct explanation *work)
{
    for (size_t i = 0; i < work->need_count; i++) {
        if (work->needs[i].mapping->mode != MAPPING_MODE_REGIONDEVEL)
            return true;
    }
    return false;
}

/* A download may be under way, so this is no failure until an agent says so. */
static bool report_file_on_no_node(const struct explanation *work)
{
    JSON_EACH (function, work->functions) {
        const char *name = JSON_TEXT_AT(function, "name");
        const json_t *unavailable =
            condition_if(explain_find_mapping(work, name), "Available", "False");

        if (text_equal(JSON_TEXT_AT(unavailable, "reason"), "NoFile")) {
            report_add(work->report, FINDING_WARNING, "no node has the file of %s", name);
            report_fix(work->report, "if a Bitstream declares it, see why with `kubectl fpga "
                                     "check`; else " ADVICE_ON_MISSING_FILE);
            return true;
        }
    }
    return false;
}

void explain_bitstream(struct explanation *work)
{
    struct claims claims = count_claims(work);
    struct answer setback = find_setback(work);
    bool prepared = work->started || (claims.count > 0 && claims.prepared == claims.count);

    if (advice_for(setback.reason).stage == STAGE_BITSTREAM)
        report_setback(work, setback);
    else if (!asks_for_a_function(work))
        report_add(work->report, FINDING_SKIPPED, "a pod with a whole card loads its own");
    else if (prepared || setback.reason == REASON_LOAD_FAILED)
        report_add(work->report, FINDING_OK, "the node has the function");
    else if (advice_for(setback.reason).stage == STAGE_LOAD && advice_for(setback.reason).fix)
        report_add(work->report, FINDING_SKIPPED, "the card comes first");
    else if (!report_file_on_no_node(work))
        report_add(work->report, FINDING_WAITING, "the agent looks for it once it has the grant");
    if (!report_has(work->report, FINDING_FAILED))
        explain_builds(work);
}

/* A container that has started since the Event did so on a port that was checked again. */
static bool is_about_running_container(const struct explanation *work, const json_t *event)
{
    JSON_EACH (status, work->statuses) {
        const char *started_at = JSON_TEXT_AT(status, "state", "running", "startedAt");

        if (strcmp(started_at, JSON_TEXT_AT(event, "lastTimestamp")) > 0)
            return false;
    }
    return event != NULL;
}

/* Returns whether it has. Those who may not read FpgaDevices have only the pod's Events. */
static bool report_failure_under_pod(const struct explanation *work)
{
    const json_t *staying = explain_pod_event(work, "FpgaPodNotEvicted");
    const json_t *event = explain_pod_event(work, "FpgaFailed") ?: staying;
    size_t before = work->report->count;

    INVENTORY_EACH (port, work->inventory) {
        if (!port->device->failed_holder_because[0] || !explain_pod_holds(work, port))
            continue;
        report_add(work->report, FINDING_FAILED, "its device %s has failed under it: %s",
                   port->device->name, port->device->failed_holder_because);
        break;
    }
    if (!work->inventory->devices.value && is_about_running_container(work, event))
        report_add(work->report, FINDING_FAILED, "%s", JSON_TEXT_AT(event, "message"));
    if (work->report->count == before)
        return false;
    report_fix(work->report, "distrust its results, and create it again%s%s", staying ? ". " : "",
               JSON_TEXT_AT(staying, "message"));
    return true;
}

/* Returns whether it has found one. */
static bool report_unhealthy_device(const struct explanation *work)
{
    INVENTORY_EACH (port, work->inventory) {
        if (port->device->reported_state >= DEVICE_UNHEALTHY && explain_pod_holds(work, port)) {
            report_add(work->report, FINDING_FAILED, "its device %s is unhealthy: %s",
                       port->device->name, port->details.trouble);
            report_fix(work->report, "create the pod again to get another card");
            return true;
        }
    }
    return false;
}

void explain_load(struct explanation *work)
{
    struct answer setback = find_setback(work);
    const char *message = setback.sentence[0] ? setback.sentence : work->answer.sentence;
    const json_t *obstacle = reading_stuck_container(work->statuses);
    const json_t *waiting = JSON_AT(obstacle, "state", "waiting");

    if (report_failure_under_pod(work))
        return;
    if (setback.sentence[0] && advice_for(setback.reason).fix) {
        report_setback(work, setback);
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
