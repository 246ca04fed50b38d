/*
 * Evicts the pods whose card has failed under them, where another pod would take their place.
 *
 * The agent only reports the failure. Its word counts for a pod that we have granted that very
 * device, which we did after seeing that the pod is on that node and asks for it. So an agent that
 * has been taken over reaches no pod but those that it could kill anyway. Of a ResourceClaim, it
 * counts for all of its pods, if the scheduler has allocated it that device.
 *
 * Where pods share a claim, an evicted one's successor would join it before it is given back, and
 * so get the same card, with no call to the agent. A label on the FpgaDevice has the chart's policy
 * refuse that. It is also what lets `drain` end.
 */
#include "fleet.h"
#include "writes.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/condition.h>
#include <kubefpga/objects/dra.h>
#include <kubefpga/objects/eviction.h>

enum {
    /* Nothing tells us when a budget, an annotation or a Job changes. */
    RECHECK_MS = 10000,
    /* For a card that turns up late in a boot, and for all of the agent's resets. */
    OUT_OF_ORDER_SECONDS = 120,
};

static struct metric evictions = {
    .name = "kubefpga_evictions_total",
    .help = "Pods that were evicted because their card had failed under them.",
    .type = METRIC_COUNTER,
};

/*
 * The scheduler can give two ports of a card to two namespaces before either has reserved it.
 * Kubelet fails the loser's pod under the device plugin, but with a claim would wait for ever.
 */
static bool is_shut_out(const struct device *device)
{
    return device->claim.resource_claim.uid[0] && device->unprepared == REASON_CARD_RESERVED &&
           device->reserved_for[0] && !text_equal(device->reserved_for, device->claim.namespace);
}

/* A ResourceClaim passes from pod to pod ahead of any grant, and its allocation is checked. */
static bool has_failed_holder(const struct device *device)
{
    return is_shut_out(device) ||
           (device->failed_holder_because[0] &&
            (device->claim.resource_claim.uid[0] || device_claim_is_granted(device)));
}

/* A pod that has yet to start would wait for such a port for ever too, as after a reboot. */
static bool is_out_of_order(const struct device *device)
{
    return node_mode_traits(device->node_mode).by_claims && device->holder.pod[0] &&
           device->unhealthy_since[0];
}

static bool is_overdue(const struct device *device)
{
    int64_t limit_us = clock_wall_us() - OUT_OF_ORDER_SECONDS * 1000000LL;

    return strcmp(device->unhealthy_since, clock_format_seconds(limit_us).text) < 0;
}

static const char *describe_cause(const struct device *device)
{
    if (is_shut_out(device))
        return "another namespace has had its card first";
    return device->failed_holder_because[0] ? device->failed_holder_because
                                            : "it has not come back for the pod to start on";
}

static const char *describe_device(const struct device *device)
{
    return is_shut_out(device) ? "reserved FPGA device" : "failed FPGA device";
}

static struct kube_subject subject_of(const json_t *pod)
{
    return (struct kube_subject){ "v1", "Pod", JSON_TEXT_AT(pod, "metadata", "namespace"),
                                  JSON_TEXT_AT(pod, "metadata", "name"),
                                  JSON_TEXT_AT(pod, "metadata", "uid") };
}

static void report_staying(const struct controller *controller, const struct device *device,
                           const json_t *pod, const char *because)
{
    const struct kube_subject subject = subject_of(pod);

    kube_events_record(controller->events, &subject, KUBE_EVENT_WARNING, "FpgaPodNotEvicted",
                       "It stays on %s %s: %s", describe_device(device), device->id, because);
}

static void report_evicted(const struct controller *controller, const struct device *device,
                           const json_t *pod)
{
    const struct kube_subject subject = subject_of(pod);
    const char *because = describe_cause(device);

    series_add(metric_series(&evictions, NULL), 1);
    log_warning("evicted pod", LOG_TEXT("namespace", subject.namespace),
                LOG_TEXT("pod", subject.name), LOG_TEXT("device", device->name),
                LOG_TEXT("reason", because));
    kube_events_record(controller->events, &subject, KUBE_EVENT_WARNING, "FpgaPodEvicted",
                       "Evicted from %s %s: %s", describe_device(device), device->id, because);
}

static int judge_pod(const struct controller *controller, const struct device *device,
                     const char *namespace, struct dra_pod user, const struct port_use *use,
                     struct error *err)
{
    const struct evictee who = { namespace, user.name, user.uid, device->node };
    json_auto_t *pod = NULL;
    json_auto_t *job = NULL;

    if (eviction_fetch_pod(controller->client, &who, &controller->limits, &pod, err) < 0)
        return -1;
    /* Whether one that has started is harmed is for the agent to say. */
    if (!pod || (!has_failed_holder(device) && condition_if(pod, POD_HAS_SANDBOX, "True")))
        return 0;
    if (eviction_fetch_job(controller->client, pod, &controller->limits, &job, err) < 0)
        return -1;

    const char *why_not = eviction_why_spared(pod, job, use);
    if (why_not) {
        report_staying(controller, device, pod, why_not);
        return 0;
    }
    if (eviction_request(controller->client, pod, -1, false, &controller->limits, err) < 0) {
        report_staying(controller, device, pod, err->text);
        return err->code == KUBE_TOO_MANY_REQUESTS ? 0 : -1;
    }
    report_evicted(controller, device, pod);
    return 0;
}

/* Any claim of that name will do where `uid` is NULL. */
static int judge_pods_of_claim(const struct controller *controller, const struct device *device,
                               const char *namespace, const char *name, const char *uid,
                               struct error *err)
{
    const struct kube_target target = { &kube_resource_claims, namespace, name,
                                        .fields = { dra_claim_fields } };
    json_auto_t *object = kube_get(controller->client, &target, &controller->limits, err);

    if (!object)
        return err->code == KUBE_NOT_FOUND ? 0 : -1;

    const struct dra_claim claim = dra_claim_from_json(object);
    const struct dra_device *allocated = dra_claim_find(&claim, device->node, device->id);
    if (!allocated || (uid && !text_equal(claim.uid, uid)))
        return 0;

    const struct port_use use = { .resource_claim = claim.name, allocated->request.text };
    struct dra_pod user;
    int result = 0;

    for (size_t index = 0; dra_claim_next_pod(&claim, &index, &user);) {
        struct error failure = { 0 };

        if (judge_pod(controller, device, namespace, user, &use, &failure) < 0) {
            *err = failure;
            result = -1;
        }
    }
    return result;
}

/* The agent makes no claim on a port that it cannot prepare, so the pod must say which it is. */
static int judge_claims_of_holder(const struct controller *controller, const struct device *device,
                                  struct error *err)
{
    const struct evictee holder = eviction_holder_of(device);
    json_auto_t *pod = NULL;
    const json_t *entry;
    size_t i;

    if (eviction_fetch_pod(controller->client, &holder, &controller->limits, &pod, err) < 0)
        return -1;
    json_array_foreach (JSON_AT(pod, "spec", "resourceClaims"), i, entry) {
        const char *name = dra_pod_claim_name(pod, JSON_TEXT_AT(entry, "name"));

        if (name[0] &&
            judge_pods_of_claim(controller, device, holder.namespace, name, NULL, err) < 0)
            return -1;
    }
    return 0;
}

static bool should_be_closed(const struct device *device)
{
    return node_mode_traits(device->node_mode).by_claims &&
           (device->reported_state >= DEVICE_CORDONED || has_failed_holder(device));
}

static int reconcile_device(const struct controller *controller, const struct device *device,
                            struct error *err)
{
    /* The change brings another pass, and only that one evicts. */
    if (should_be_closed(device) != device->closed) {
        json_t *labels = json_pack("{s:s?}", LABEL_CLOSED, device->closed ? NULL : "true");

        return write_device_labels(controller, device, labels, err) == 0 ||
                       err->code == KUBE_NOT_FOUND
                   ? 0
                   : -1;
    }
    if (!has_failed_holder(device) && !is_out_of_order(device))
        return 0;
    jobs_run_again(controller, JOB_EVICTIONS, device->node, RECHECK_MS);
    if (!has_failed_holder(device))
        return is_overdue(device) ? judge_claims_of_holder(controller, device, err) : 0;
    if (device->claim.resource_claim.uid[0])
        return judge_pods_of_claim(controller, device, device->claim.namespace,
                                   device->claim.resource_claim.name,
                                   device->claim.resource_claim.uid, err);
    return judge_pod(controller, device, device->claim.namespace,
                     (struct dra_pod){ device->claim.pod, device->claim.uid },
                     &(struct port_use){ .container = device->claim.container }, err);
}

int evictions_reconcile(const char *name, void *context, struct error *err)
{
    const struct controller *controller = context;
    AUTO_FLEET_VIEW struct fleet_view view = fleet_view(controller->fleet, name);
    const struct fleet_node *node = &view.nodes[0];
    int result = 0;

    metric_series(&evictions, NULL);
    /* One pod's trouble does not hold up the others. */
    for (size_t i = 0; i < node->count; i++) {
        struct error failure = { 0 };

        if (reconcile_device(controller, node->devices[i], &failure) < 0) {
            *err = failure;
            result = -1;
        }
    }
    return result;
}
