#include "reports.h"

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

static void report_loaded(const struct agent *agent, const struct load_report *load,
                          const struct kube_subject *device)
{
    const struct owner *owner = &load->record->claim.owner;
    const struct kube_subject pod = reports_pod(owner);
    bool for_pool = !owner->uid[0];
    const struct kube_subject *subject = for_pool ? device : &pod;
    struct error clocks = { 0 };

    series_observe(metric_series(&load_seconds, NULL), (double)load->duration_ns / 1e9);
    log_info("loaded bitstream", LOG_TEXT("device", load->device_id),
             LOG_TEXT("afu", load->bitstream->store_id), LOG_TEXT("namespace", owner->namespace),
             for_pool ? LOG_TEXT("pool", load->function_name) : LOG_TEXT("pod", owner->pod),
             LOG_TEXT("because", load_reason_text(load->reason)),
             LOG_NUMBER("microseconds", load->duration_ns / 1000));
    kube_events_record(agent->events, subject, KUBE_EVENT_NORMAL, "Programmed",
                       "Loaded %s%s (%s) on %sdevice %s in %.1f s, because %s",
                       for_pool ? "the function of pool " : "", load->function_name,
                       load->bitstream->store_id, load->emulated ? "emulated " : "",
                       load->device_id, (double)load->duration_ns / 1e9,
                       load_reason_text(load->reason));

    if (bitstream_clock_warning(load->bitstream, &clocks)) {
        log_warning("user clocks are not set", LOG_TEXT("device", load->device_id),
                    LOG_TEXT("detail", clocks.text));
        kube_events_record(agent->events, subject, KUBE_EVENT_WARNING, "UserClocksNotSet",
                           "Device %s: %s", load->device_id, clocks.text);
    }
}

void report_load(const struct agent *agent, const struct load_report *load)
{
    AUTO_FREE char *name = device_object_name(agent->options->node_name, load->device_id);
    const struct kube_subject device = {
        DEVICE_API_VERSION, "FpgaDevice", NULL, name, load->record->object_uid,
    };

    series_add(by_result(&loads, load->failure), 1);
    if (!load->failure) {
        report_loaded(agent, load, &device);
        return;
    }

    /* A pod hears of it from kubelet. */
    log_error("load failed", LOG_TEXT("device", load->device_id),
              LOG_TEXT("afu", load->bitstream->store_id), LOG_ERROR(load->failure));
    kube_events_record(agent->events, &device, KUBE_EVENT_WARNING, "LoadFailed", "%s",
                       load->failure->text);
}

void report_load_avoided(void)
{
    series_add(metric_series(&loads_avoided, NULL), 1);
}

void report_waiting(const struct agent *agent, const struct claim *claim, const char *for_what)
{
    const struct kube_subject pod = reports_pod(&claim->owner);

    kube_events_record(agent->events, &pod, KUBE_EVENT_NORMAL, "WaitingForBitstream", "%s",
                       for_what);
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

void report_withheld(const struct agent *agent, const struct port *port)
{
    const struct kube_subject node = {
        "v1", "Node", NULL, agent->options->node_name, agent->node_uid,
    };

    log_warning("withholding port", LOG_TEXT("device", port->seen.id),
                LOG_TEXT("reason", port->offered.message));
    kube_events_record(agent->events, &node, KUBE_EVENT_WARNING, "FpgaWithheld", "Device %s: %s",
                       port->seen.id, port->offered.message);
}
