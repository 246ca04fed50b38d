#include <kubefpga/diagnose/check.h>

#include "reading.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/objects/mapping_watch.h>
#include <kubefpga/pki/pki.h>

#define INTEL_WEBHOOK_NAME "fpga.mutator.webhooks.intel.com"
#define POD_SECURITY_LABEL "pod-security.kubernetes.io/enforce"

enum {
    EXPIRY_WARNING_SECONDS = 14 * 24 * 3600,
    /* The Lease has the leader's time, and this machine's clock may be ahead of it. */
    CLOCK_SKEW_SECONDS = 60,
};

struct checking {
    const struct check_snapshot *snapshot;
    int64_t now_seconds;
    struct report *report;
};

static void check_crds(const struct checking *work)
{
    static const char *const own_plurals[] = { "fpgadevices", "bitstreams", "fpgapools",
                                               "kerneltunings" };
    const struct check_snapshot *snapshot = work->snapshot;
    AUTO_LISTING struct listing missing = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(mapping_resources); i++) {
        if (!kube_discovery_has(snapshot->mapping_api.value, mapping_resources[i].plural, NULL))
            listing_add(&missing, "%s.fpga.intel.com", mapping_resources[i].plural);
    }
    for (size_t i = 0; i < ARRAY_SIZE(own_plurals); i++) {
        if (!kube_discovery_has(snapshot->own_api.value, own_plurals[i], NULL))
            listing_add(&missing, "%s.kubefpga.io", own_plurals[i]);
    }
    if (listing_count(&missing) == 0) {
        report_add(work->report, FINDING_OK, "all are served");
        return;
    }
    report_add(work->report, FINDING_FAILED, "not served: %s", listing_text(&missing));
    report_fix(work->report, "install or upgrade the chart; or apply their files from crds/");
}

static const json_t *find_our_webhook(const struct check_snapshot *snapshot)
{
    JSON_EACH (configuration, snapshot->configurations.value) {
        const json_t *webhook = install_find_webhook(configuration, INSTALL_WEBHOOK_NAME);

        if (webhook)
            return webhook;
    }
    return NULL;
}

static bool probe_says(const struct check_snapshot *snapshot, const char *phrase)
{
    return !snapshot->probe.value && strstr(snapshot->probe.failure.text, phrase);
}

static bool probe_was_denied(const struct check_snapshot *snapshot)
{
    return probe_says(snapshot, "\"" INSTALL_WEBHOOK_NAME "\" denied") &&
           probe_says(snapshot, "kubefpga-check-unmapped");
}

static void report_admitted_probe(const struct checking *work, const json_t *webhook)
{
    const char *namespace = work->snapshot->probe_namespace;

    if (json_object_size(JSON_AT(webhook, "namespaceSelector")) > 0) {
        report_add(work->report, FINDING_WARNING,
                   "not tested, since its namespaceSelector leaves out namespace %s", namespace);
        report_fix(work->report, "run this with -n and a namespace that uses FPGAs");
    } else {
        report_add(work->report, FINDING_FAILED,
                   "a dry-run pod in namespace %s was admitted without passing it", namespace);
        report_fix(work->report, "restore its configuration with helm upgrade");
    }
}

static void report_probe(const struct checking *work, const json_t *webhook)
{
    const struct check_snapshot *snapshot = work->snapshot;
    const json_t *deployment = install_find(&snapshot->install.deployments, "webhook");
    struct report *report = work->report;

    if (probe_was_denied(snapshot)) {
        report_add(report, FINDING_OK, "it judged a dry-run pod in namespace %s",
                   snapshot->probe_namespace);
    } else if (snapshot->probe.value) {
        report_admitted_probe(work, webhook);
    } else if (!probe_says(snapshot, "\"" INSTALL_WEBHOOK_NAME "\"")) {
        report_add(report, FINDING_UNKNOWN, "the dry-run pod did not reach it: %s",
                   snapshot->probe.failure.text);
        report_fix(report, "run this with -n and a namespace where you may create pods");
    } else {
        report_add(report, FINDING_FAILED, "%s", snapshot->probe.failure.text);
        if (probe_says(snapshot, "x509"))
            report_fix(report, "see the certificate, below");
        else if (json_integer_value(JSON_AT(deployment, "status", "readyReplicas")) > 0)
            report_fix(report, "its pods are ready, so let the API server reach them: open the "
                               "firewall, or set webhook.securePort or webhook.hostNetwork");
        else if (snapshot->install.deployments.value)
            reading_advise_on_daemon(report, deployment, "webhook");
    }
}

/* Adds a finding unless every replica is ready. Returns whether any is. */
static bool report_replicas(const struct checking *work, const json_t *deployment,
                            const char *component)
{
    json_int_t wanted = json_integer_value(JSON_AT(deployment, "spec", "replicas"));
    json_int_t ready = json_integer_value(JSON_AT(deployment, "status", "readyReplicas"));

    if (ready == 0 || ready < wanted) {
        report_add(work->report, ready == 0 ? FINDING_FAILED : FINDING_WARNING,
                   "%lld of %lld replicas are ready", ready, wanted);
        reading_advise_on_daemon(work->report, deployment, component);
    }
    return ready > 0;
}

static void check_webhook(const struct checking *work)
{
    const struct check_snapshot *snapshot = work->snapshot;
    const json_t *webhook = find_our_webhook(snapshot);
    const json_t *deployment = install_find(&snapshot->install.deployments, "webhook");

    if (snapshot->configurations.value && !webhook) {
        report_add(work->report, FINDING_FAILED,
                   "no MutatingWebhookConfiguration has " INSTALL_WEBHOOK_NAME);
        report_fix(work->report, "install the chart, or restore it with helm upgrade");
        return;
    }
    report_probe(work, webhook);
    if (deployment)
        report_replicas(work, deployment, "webhook");
}

static int64_t bundle_expiry(const char *encoded)
{
    AUTO_BUFFER struct buffer pem = { 0 };

    return text_base64_decode(encoded, &pem) ? pki_bundle_expiry(buffer_text(&pem)) : 0;
}

static void check_certificate(const struct checking *work)
{
    const struct check_snapshot *snapshot = work->snapshot;
    const json_t *webhook = find_our_webhook(snapshot);
    int64_t expiry = bundle_expiry(JSON_TEXT_AT(webhook, "clientConfig", "caBundle"));
    struct timestamp until = clock_format_seconds(expiry * 1000000);
    struct report *report = work->report;

    if (!reading_was_read(report, &snapshot->configurations, "MutatingWebhookConfigurations"))
        return;
    if (!webhook) {
        report_add(report, FINDING_SKIPPED, "there is no webhook");
        return;
    }

    if (expiry == 0 && !probe_was_denied(snapshot))
        report_add(report, FINDING_FAILED, "the webhook's caBundle holds no certificate");
    else if (expiry > 0 && expiry <= work->now_seconds)
        report_add(report, FINDING_FAILED, "its CA expired at %s", until.text);
    else if (probe_says(snapshot, "x509"))
        report_add(report, FINDING_FAILED, "the API server does not trust the one that is served");
    else if (expiry > 0 && expiry < work->now_seconds + EXPIRY_WARNING_SECONDS)
        report_add(report, FINDING_WARNING, "its CA expires at %s", until.text);
    else if (!probe_was_denied(snapshot))
        report_add(report, FINDING_SKIPPED, "untried; its CA is valid until %s", until.text);
    else if (expiry == 0)
        report_add(report, FINDING_OK, "the API server trusts it");
    else
        report_add(report, FINDING_OK, "the API server trusts it; its CA is valid until %s",
                   until.text);

    if (report->findings[report->count - 1].status >= FINDING_WARNING)
        report_fix(report, "with webhook.tls.source=self, a running webhook mends this itself, so "
                           "read its log; else renew the Secret and the caBundle");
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

static void check_controller(const struct checking *work)
{
    const struct seen *lease = &work->snapshot->lease;
    const json_t *deployment = find_daemon(work->report, &work->snapshot->install.deployments,
                                           "Deployments", "controller");

    if (!deployment || !report_replicas(work, deployment, "controller"))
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
static void report_missing_agents(const struct checking *work, const json_t *agent,
                                  json_int_t ready, json_int_t wanted)
{
    const char *refusal = reading_creation_failure(agent, work->snapshot->agent_events.value, NULL);
    AUTO_LISTING struct listing causes = { 0 };

    JSON_EACH (pod, work->snapshot->install.pods.value) {
        if (text_equal(install_component_of(pod), "agent") && !reading_pod_is_ready(pod))
            listing_add(&causes, "%s is not", OBJECT_NAME(pod));
    }
    if (refusal[0])
        listing_add(&causes, "%s", refusal);
    if (wanted == 0)
        listing_add(&causes, "no node matches agent.nodeSelector");

    bool no_card_found =
        work->snapshot->inventory.devices.value && work->snapshot->inventory.count == 0;
    bool matters = ready == 0 || no_card_found || a_card_lacks_its_agent(work->snapshot);
    report_add(work->report, matters ? FINDING_FAILED : FINDING_WARNING,
               "%lld of %lld are ready%s%s", ready, wanted, listing_count(&causes) > 0 ? ": " : "",
               listing_text(&causes));
    reading_advise_on_daemon(work->report, agent, "agent");
}

static void check_agents(const struct checking *work)
{
    const json_t *agent =
        find_daemon(work->report, &work->snapshot->install.daemon_sets, "DaemonSets", "agent");
    json_int_t wanted = json_integer_value(JSON_AT(agent, "status", "desiredNumberScheduled"));
    json_int_t ready = json_integer_value(JSON_AT(agent, "status", "numberReady"));
    bool all_running = wanted > 0 && ready >= wanted;

    if (!agent)
        return;
    if (all_running)
        report_add(work->report, FINDING_OK, "%lld of %lld are ready", ready, wanted);
    if (!report_pod_security(work, agent, all_running) && !all_running)
        report_missing_agents(work, agent, ready, wanted);
}

static void check_devices(const struct checking *work)
{
    const struct inventory *inventory = &work->snapshot->inventory;
    AUTO_LISTING struct listing troubles = { 0 };
    AUTO_LISTING struct listing down = { 0 };
    struct report *report = work->report;
    size_t emulated = 0;

    if (!reading_was_read(report, &inventory->devices, "FpgaDevices"))
        return;
    if (inventory->count == 0) {
        report_add(report, FINDING_WARNING, "no agent has found a card");
        report_fix(report, "on a node that has one, see why with: kubefpga scan");
        return;
    }
    INVENTORY_EACH (port, inventory) {
        emulated += port->details.emulated;
        if (port->state == DEVICE_NODE_DOWN)
            listing_add(&down, "%s", port->device->node);
        else if (!device_state_serves(port->state))
            listing_add(&troubles, "%s (%s)", port->device->name, port->details.trouble);
    }

    AUTO_FREE char *note = emulated > 0 ? xasprintf(", %zu of them emulated", emulated) : NULL;
    report_add(report, FINDING_OK, "%zu found%s", inventory->count, note ?: "");
    /* A node that is down is only a warning, so not knowing of one cannot fail the check. */
    if (!inventory->nodes.value)
        report_add(report, FINDING_WARNING, "cannot read whether their nodes are ready (%s)",
                   seen_why_not(&inventory->nodes));
    if (listing_count(&down) > 0) {
        report_add(report, FINDING_WARNING, "on nodes that are not ready: %s", listing_text(&down));
        report_fix(report, "bring those nodes back, or delete them if they have gone for good");
    }
    if (listing_count(&troubles) > 0) {
        report_add(report, FINDING_WARNING, "unhealthy or withheld: %s", listing_text(&troubles));
        report_fix(report, "see all of them with: kubectl fpga devices -o wide");
    }
}

static void report_intel_workloads(struct report *report, const struct seen *workloads,
                                   const char *kind)
{
    AUTO_FREE char *plural = xasprintf("%ss", kind);

    reading_was_read(report, workloads, plural);
    JSON_EACH (workload, workloads->value) {
        report_add(report, FINDING_WARNING, "%s %s/%s runs Intel's FPGA software", kind,
                   OBJECT_NAMESPACE(workload), OBJECT_NAME(workload));
        report_fix(report, "kubectl delete -n %s %s %s, or the FpgaDevicePlugin that owns it",
                   OBJECT_NAMESPACE(workload), kind, OBJECT_NAME(workload));
    }
}

static void report_intel_webhooks(struct report *report, const struct seen *configurations)
{
    reading_was_read(report, configurations, "MutatingWebhookConfigurations");
    JSON_EACH (configuration, configurations->value) {
        if (!install_find_webhook(configuration, INTEL_WEBHOOK_NAME))
            continue;
        report_add(report, FINDING_WARNING,
                   "MutatingWebhookConfiguration %s has " INTEL_WEBHOOK_NAME,
                   OBJECT_NAME(configuration));
        if (json_array_size(JSON_AT(configuration, "webhooks")) > 1)
            report_fix(report, "remove that entry alone, since the others serve other devices");
        else
            report_fix(report, "kubectl delete mutatingwebhookconfiguration %s",
                       OBJECT_NAME(configuration));
    }
}

static void report_intel_crds(struct report *report, const struct check_snapshot *snapshot)
{
    const json_t *served = snapshot->mapping_api.value;
    AUTO_LISTING struct listing old = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(mapping_resources); i++) {
        const char *plural = mapping_resources[i].plural;

        if (kube_discovery_has(served, plural, NULL) &&
            !kube_discovery_has(served, plural, "status"))
            listing_add(&old, "%s", plural);
    }
    if (listing_count(&old) > 0) {
        report_add(report, FINDING_WARNING,
                   "the CRDs of %s are Intel's, which work but give mappings no status",
                   listing_text(&old));
        /* Applying all of crds/ would take fields of the others from Helm, and fail its upgrades.
         */
        report_fix(report,
                   "in kubefpga's source, run: kubectl apply --server-side --force-conflicts "
                   "-f crds/acceleratorfunctions.yaml -f crds/fpgaregions.yaml");
    }
    if (kube_discovery_has(snapshot->intel_api.value, "fpgadeviceplugins", NULL)) {
        report_add(report, FINDING_WARNING, "Intel's operator has the CRD of FpgaDevicePlugin");
        report_fix(report, "keep the operator if it serves other devices, but have no "
                           "FpgaDevicePlugin: kubectl get fpgadeviceplugins");
    }
}

static void check_intel(const struct checking *work)
{
    const struct check_snapshot *snapshot = work->snapshot;
    size_t before = work->report->count;

    report_intel_webhooks(work->report, &snapshot->configurations);
    report_intel_workloads(work->report, &snapshot->intel_deployments, "Deployment");
    report_intel_workloads(work->report, &snapshot->intel_daemon_sets, "DaemonSet");
    report_intel_crds(work->report, snapshot);
    if (work->report->count == before)
        report_add(work->report, FINDING_OK, "nothing of Intel's FPGA stack is left");
}

void check_decide(const struct check_snapshot *snapshot, int64_t now_seconds, struct report *report)
{
    static const struct {
        const char *name;
        void (*run)(const struct checking *work);
    } steps[] = {
        { "crds", check_crds },
        { "webhook", check_webhook },
        { "certificate", check_certificate },
        { "controller", check_controller },
        { "agents", check_agents },
        { "devices", check_devices },
        { "intel", check_intel },
    };
    const struct checking work = { snapshot, now_seconds, report };

    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        report->step = steps[i].name;
        steps[i].run(&work);
    }
}
