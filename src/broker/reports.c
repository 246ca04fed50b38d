#include <kubefpga/broker/reports.h>

#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>

static struct metric loads = {
    .name = "kubefpga_loads_total",
    .help = "Bitstream loads, by result.",
    .type = METRIC_COUNTER,
    .labels = { "result" },
};
static struct metric loads_avoided = {
    .name = "kubefpga_loads_avoided_total",
    .help = "Times that a port already held the function that a container needed.",
    .type = METRIC_COUNTER,
};
static struct metric load_seconds = {
    .name = "kubefpga_load_duration_seconds",
    .help = "How long a card took to load a bitstream.",
    .type = METRIC_HISTOGRAM,
    .buckets = { 0.1, 0.25, 0.5, 1, 2, 3, 5, 10, 30, 60 },
};
static struct metric starts = {
    .name = "kubefpga_container_starts_total",
    .help = "Answers to kubelet's calls to prepare a claim or start a container, by result.",
    .type = METRIC_COUNTER,
    .labels = { "result" },
};
static struct metric start_seconds = {
    .name = "kubefpga_container_start_duration_seconds",
    .help = "From kubelet's call to prepare a claim or start a container to the answer, "
            "loads included.",
    .type = METRIC_HISTOGRAM,
    .buckets = { 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 3, 5, 10, 30 },
};
static struct metric holder_failures = {
    .name = "kubefpga_holder_failures_total",
    .help = "Times that a port failed, or lost its function, under a pod that had started on it.",
    .type = METRIC_COUNTER,
};
static struct metric resets = {
    .name = "kubefpga_resets_total",
    .help = "Resets of a card that the agent made by itself, by result.",
    .type = METRIC_COUNTER,
    .labels = { "result" },
};
static struct metric surveys = {
    .name = "kubefpga_surveys_total",
    .help = "Looks at the cards and at kubelet's records; at least one a second.",
    .type = METRIC_COUNTER,
};

static struct series *by_result(struct metric *counter, bool failed)
{
    return METRIC_SERIES(counter, failed ? "error" : "ok");
}

void reports_init(void)
{
    by_result(&loads, false);
    by_result(&loads, true);
    by_result(&resets, false);
    by_result(&resets, true);
    by_result(&starts, false);
    by_result(&starts, true);
    metric_series(&loads_avoided, NULL);
    metric_series(&load_seconds, NULL);
    metric_series(&start_seconds, NULL);
    metric_series(&holder_failures, NULL);
}

struct kube_subject reports_pod(const struct owner *owner)
{
    return (struct kube_subject){ "v1", "Pod", owner->namespace, owner->pod, owner->uid };
}

static struct kube_subject device_subject(const struct port *port)
{
    return (struct kube_subject){ DEVICE_API_VERSION, "FpgaDevice", NULL, port->object_name,
                                  port->object_uid };
}

static void report_holder_failure(struct kube_events *events, const struct port *port)
{
    const struct owner *owner = &port->claim.owner;
    const struct kube_subject pod = reports_pod(owner);
    const struct kube_subject device = device_subject(port);
    const char *message = port->watch.message;

    series_add(metric_series(&holder_failures, NULL), 1);
    log_error("port has failed under its pod", LOG_TEXT("device", port->seen.id),
              LOG_TEXT("namespace", owner->namespace), LOG_TEXT("pod", owner->pod),
              LOG_TEXT("reason", message));
    kube_events_record(events, &pod, KUBE_EVENT_WARNING, "FpgaFailed",
                       "Results from FPGA device %s cannot be trusted: %s", port->seen.id, message);
    /* This one goes to the namespace `default`, whose readers must not learn of other teams. */
    kube_events_record(events, &device, KUBE_EVENT_WARNING, "FpgaFailed",
                       "Failed under its pod: %s", message);
}

static void report_given_up(struct kube_events *events, const struct port *port)
{
    const struct kube_subject device = device_subject(port);
    const struct verdict health = port_health(port);

    log_error("giving up on a card", LOG_TEXT("card", port->seen.card.id),
              LOG_TEXT("reason", health.message));
    kube_events_record(events, &device, KUBE_EVENT_WARNING, "ResetsExhausted", "Card %s: %s",
                       port->seen.card.id, health.message);
}

void report_reset(struct kube_events *events, const struct port *port, const struct error *failure,
                  int64_t duration_ns)
{
    const struct kube_subject device = device_subject(port);
    const struct kube_subject pod = reports_pod(&port->owner);
    const char *id = port->seen.card.id;

    /* It is tried again every few seconds, and the port's condition says so. */
    if (failure->code == REASON_PORT_IN_USE) {
        log_debug("cannot reset a card yet", LOG_TEXT("card", id), LOG_ERROR(failure));
        return;
    }
    series_add(by_result(&resets, failure->code), 1);
    if (failure->code) {
        log_error("reset failed", LOG_TEXT("card", id), LOG_ERROR(failure));
        kube_events_record(events, &device, KUBE_EVENT_WARNING, "ResetFailed", "Reset card %s: %s",
                           id, failure->text);
        return;
    }
    log_info("reset card", LOG_TEXT("card", id), LOG_NUMBER("microseconds", duration_ns / 1000));
    kube_events_record(events, &device, KUBE_EVENT_NORMAL, "CardReset", "Reset card %s", id);
    if (port->owner.pod[0] && port->owner.uid[0])
        kube_events_record(events, &pod, KUBE_EVENT_NORMAL, "CardReset",
                           "FPGA device %s works again after a reset of its card", port->seen.id);
}

void report_news(struct kube_events *events, const struct port_effect *news)
{
    const struct port *port = &news->port;
    const struct log_field device = LOG_TEXT("device", port->seen.id);

    switch (news->kind) {
    case EFFECT_FOUND:
        log_info("found port", device, LOG_TEXT("driver", fpga_driver_name(port->seen.driver)),
                 LOG_TEXT("interface", port->seen.interface_id),
                 LOG_TEXT("afu", port->seen.afu_id));
        break;
    case EFFECT_VANISHED:
        log_warning("port has vanished", device);
        break;
    case EFFECT_NAMED:
        log_info("offering port", device, LOG_TEXT("mode", node_mode_name(port->mode)),
                 LOG_TEXT("resource", port->resource));
        break;
    case EFFECT_RELEASED:
        log_info("released port", device, LOG_TEXT("namespace", port->owner.namespace),
                 LOG_TEXT("pod", port->owner.pod));
        break;
    case EFFECT_MOVE_GIVEN_UP:
        log_warning("lifting the taint, since a move takes too long", device);
        break;
    case EFFECT_MEMORY_RELEASED:
        log_info("an administrator has released the card", device,
                 LOG_TEXT("namespace", port->memory.use.namespace));
        break;
    case EFFECT_RESET_GIVEN_UP:
        report_given_up(events, port);
        break;
    case EFFECT_HOLDER_FAILED:
        report_holder_failure(events, port);
        break;
    case EFFECT_RUN_JOB:
        break;
    }
}

/* Completes "from ...". The caller frees it. */
static char *describe_file(const struct build *build)
{
    return build->name[0] ? xasprintf("Bitstream %s, sha256 %s", build->name, build->sha256)
                          : xasprintf("a file placed by hand, sha256 %s", build->sha256);
}

/* An idle port's load for a Bitstream's trial, or after one. */
static bool is_errand(const struct port *port, const struct findings *found)
{
    return port->job.errand.afu_id[0] && found->wanted.name[0];
}

static const char *describe_purpose(const struct port *port, const struct findings *found)
{
    if (!port->job.for_pool)
        return "";
    if (!is_errand(port, found))
        return "the function of pool ";
    return found->is_trial ? "the new build of " : "the earlier build of ";
}

static void report_loaded(struct kube_events *events, const struct port *port,
                          const struct findings *found, const struct bitstream *bitstream,
                          int64_t load_ns)
{
    const char *because = load_reason_text(found->load_reason);
    AUTO_FREE char *file = describe_file(&found->file.build);
    const struct owner *owner = &port->claim.owner;
    const char *name = job_function(port)->name;
    const char *id = port->seen.id;
    bool for_pool = port->job.for_pool;
    const struct kube_subject subject = for_pool ? device_subject(port) : reports_pod(owner);
    double seconds = (double)load_ns / 1e9;

    series_observe(metric_series(&load_seconds, NULL), seconds);
    log_info("loaded bitstream", LOG_TEXT("device", id), LOG_TEXT("afu", bitstream->store_id),
             LOG_TEXT("namespace", owner->namespace),
             for_pool ? LOG_TEXT(is_errand(port, found) ? "bitstream" : "pool", name)
                      : LOG_TEXT("pod", owner->pod),
             LOG_TEXT("because", because), LOG_NUMBER("microseconds", load_ns / 1000));
    kube_events_record(events, &subject, KUBE_EVENT_NORMAL, "Programmed",
                       "Loaded %s%s (%s) on %sdevice %s in %.1f s, because %s; from %s",
                       describe_purpose(port, found), name, bitstream->store_id,
                       fpga_is_emulated(&port->seen) ? "emulated " : "", id, seconds, because,
                       file);
}

static void report_clocks(struct kube_events *events, const struct port *port,
                          const struct fpga_clock_report *clocks)
{
    const struct kube_subject subject =
        port->job.for_pool ? device_subject(port) : reports_pod(&port->claim.owner);
    const char *id = port->seen.id;

    if (clocks->warning[0]) {
        log_warning("user clocks are not set", LOG_TEXT("device", id),
                    LOG_TEXT("detail", clocks->warning));
        kube_events_record(events, &subject, KUBE_EVENT_WARNING, "UserClocksNotSet",
                           "Device %s: %s", id, clocks->warning);
    } else if (clocks->changed) {
        log_info("set the user clocks", LOG_TEXT("device", id),
                 LOG_NUMBER("low_khz", clocks->measured.low_khz),
                 LOG_NUMBER("high_khz", clocks->measured.high_khz));
    }
}

static void report_cleared(struct kube_events *events, const struct port *port)
{
    const struct kube_subject pod = reports_pod(&port->claim.owner);

    log_info("cleared the card's memory", LOG_TEXT("device", port->seen.id),
             LOG_TEXT("namespace", port->claim.owner.namespace));
    kube_events_record(events, &pod, KUBE_EVENT_NORMAL, "MemoryCleared",
                       "Cleared the memory of card %s, which another namespace may have used",
                       port->seen.card.id);
}

void report_job(struct kube_events *events, const struct port *port, const struct findings *found,
                const struct bitstream *bitstream, int64_t load_ns)
{
    const struct kube_subject device = device_subject(port);
    bool failed = found->failure.code == REASON_LOAD_FAILED;

    if (!found->failure.code)
        report_clocks(events, port, &found->clocks);
    if (found->done[TASK_CLEAR_MEMORY] && !found->failure.code)
        report_cleared(events, port);
    if (!found->done[TASK_LOAD]) {
        if (!found->failure.code && port->grant.afu_id[0])
            series_add(metric_series(&loads_avoided, NULL), 1);
        return;
    }
    series_add(by_result(&loads, failed), 1);
    if (!failed) {
        report_loaded(events, port, found, bitstream, load_ns);
        return;
    }

    /* A pod hears of it from kubelet. */
    log_error("load failed", LOG_TEXT("device", port->seen.id),
              LOG_TEXT("afu", bitstream->store_id), LOG_ERROR(&found->failure));
    kube_events_record(events, &device, KUBE_EVENT_WARNING, "LoadFailed", "%s",
                       found->failure.text);
}

void report_earlier_build(struct kube_events *events, const struct port *port,
                          const struct findings *found, const char *because)
{
    const struct kube_subject pod = reports_pod(&port->claim.owner);
    const char *sha256 = found->wanted.sha256;

    if (port->job.for_pool || !port->grant.afu_id[0])
        return;
    kube_events_record(events, &pod, KUBE_EVENT_NORMAL, "EarlierBuild",
                       "Device %s has %s%s, because %s", port->seen.id,
                       sha256[0] ? "the earlier build " : "the file that was placed by hand",
                       sha256, because);
}

void report_waiting(struct kube_events *events, const struct claim *claim, const char *for_what)
{
    const struct kube_subject pod = reports_pod(&claim->owner);

    kube_events_record(events, &pod, KUBE_EVENT_NORMAL, "WaitingForBitstream", "%s", for_what);
}

void report_survey(void)
{
    series_add(metric_series(&surveys, NULL), 1);
}

void report_start(const struct claim *claim, int64_t duration_ns, const struct error *failure)
{
    series_add(by_result(&starts, failure), 1);
    series_observe(metric_series(&start_seconds, NULL), (double)duration_ns / 1e9);
    LOG_AT(failure ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
           failure ? "container cannot start" : "container may start",
           LOG_TEXT("namespace", claim->owner.namespace), LOG_TEXT("pod", claim->owner.pod),
           LOG_TEXT("container", claim->container), LOG_TEXT("devices", claim->devices),
           LOG_NUMBER("microseconds", duration_ns / 1000),
           failure ? LOG_ERROR(failure) : (struct log_field){ 0 }, { 0 });
}
