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
    .help = "Answers to kubelet's PreStartContainer, by result.",
    .type = METRIC_COUNTER,
    .labels = { "result" },
};
static struct metric start_seconds = {
    .name = "kubefpga_container_start_duration_seconds",
    .help = "From kubelet's PreStartContainer to the answer, loads included.",
    .type = METRIC_HISTOGRAM,
    .buckets = { 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 3, 5, 10, 30 },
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
    by_result(&starts, false);
    by_result(&starts, true);
    metric_series(&loads_avoided, NULL);
    metric_series(&load_seconds, NULL);
    metric_series(&start_seconds, NULL);
}

struct kube_subject reports_pod(const struct owner *owner)
{
    return (struct kube_subject){ "v1", "Pod", owner->namespace, owner->pod, owner->uid };
}

void report_news(const struct port_effect *news)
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
    case EFFECT_RUN_JOB:
        break;
    }
}

static struct kube_subject device_subject(const struct port *port)
{
    return (struct kube_subject){ DEVICE_API_VERSION, "FpgaDevice", NULL, port->object_name,
                                  port->object_uid };
}

static void report_loaded(struct kube_events *events, const struct port *port, const char *because,
                          const struct bitstream *bitstream, int64_t load_ns)
{
    const struct owner *owner = &port->claim.owner;
    const char *name = job_function(port)->name;
    const char *id = port->seen.id;
    bool for_pool = port->job.for_pool;
    const struct kube_subject subject = for_pool ? device_subject(port) : reports_pod(owner);
    double seconds = (double)load_ns / 1e9;
    struct error clocks = { 0 };

    series_observe(metric_series(&load_seconds, NULL), seconds);
    log_info("loaded bitstream", LOG_TEXT("device", id), LOG_TEXT("afu", bitstream->store_id),
             LOG_TEXT("namespace", owner->namespace),
             for_pool ? LOG_TEXT("pool", name) : LOG_TEXT("pod", owner->pod),
             LOG_TEXT("because", because), LOG_NUMBER("microseconds", load_ns / 1000));
    kube_events_record(events, &subject, KUBE_EVENT_NORMAL, "Programmed",
                       "Loaded %s%s (%s) on %sdevice %s in %.1f s, because %s",
                       for_pool ? "the function of pool " : "", name, bitstream->store_id,
                       fpga_is_emulated(&port->seen) ? "emulated " : "", id, seconds, because);

    if (bitstream_clock_warning(bitstream, &clocks)) {
        log_warning("user clocks are not set", LOG_TEXT("device", id),
                    LOG_TEXT("detail", clocks.text));
        kube_events_record(events, &subject, KUBE_EVENT_WARNING, "UserClocksNotSet",
                           "Device %s: %s", id, clocks.text);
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

    if (found->done[TASK_CLEAR_MEMORY] && !found->failure.code)
        report_cleared(events, port);
    if (!found->done[TASK_LOAD]) {
        if (!found->failure.code && port->grant.afu_id[0])
            series_add(metric_series(&loads_avoided, NULL), 1);
        return;
    }
    series_add(by_result(&loads, failed), 1);
    if (!failed) {
        report_loaded(events, port, load_reason_text(found->load_reason), bitstream, load_ns);
        return;
    }

    /* A pod hears of it from kubelet. */
    log_error("load failed", LOG_TEXT("device", port->seen.id),
              LOG_TEXT("afu", bitstream->store_id), LOG_ERROR(&found->failure));
    kube_events_record(events, &device, KUBE_EVENT_WARNING, "LoadFailed", "%s",
                       found->failure.text);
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
