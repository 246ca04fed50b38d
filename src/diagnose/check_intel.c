/* What is left of Intel's stack, with advice in the order of docs/migration.md. */
#include "check_steps.h"

#include <kubefpga/objects/mapping_watch.h>

static bool has_intels_entry(const struct check_snapshot *snapshot)
{
    JSON_EACH (configuration, snapshot->configurations.value) {
        if (install_find_webhook(configuration, INTEL_WEBHOOK_NAME))
            return true;
    }
    return false;
}

static void report_intel_plugins(struct report *report, const struct check_snapshot *snapshot)
{
    bool installed = install_find(&snapshot->install.daemon_sets, "agent");

    reading_was_read(report, &snapshot->intel_daemon_sets, "DaemonSets");
    JSON_EACH (plugin, snapshot->intel_daemon_sets.value) {
        report_add(report, FINDING_WARNING, "DaemonSet %s/%s runs Intel's FPGA plugin%s",
                   OBJECT_NAMESPACE(plugin), OBJECT_NAME(plugin),
                   installed ? ", so the agent withholds the cards of its nodes" : "");
        report_fix(report,
                   "%sdelete the FpgaDevicePlugin that owns it, or else: kubectl delete -n %s "
                   "daemonset %s",
                   installed ? "" : "just before you install kubefpga, ", OBJECT_NAMESPACE(plugin),
                   OBJECT_NAME(plugin));
    }
}

/* With no webhook at all, pods are admitted untranslated and never start. */
static void report_intel_entries(struct report *report, const struct check_snapshot *snapshot)
{
    reading_was_read(report, &snapshot->configurations, "MutatingWebhookConfigurations");
    JSON_EACH (configuration, snapshot->configurations.value) {
        if (!install_find_webhook(configuration, INTEL_WEBHOOK_NAME))
            continue;
        report_add(report, FINDING_WARNING,
                   "MutatingWebhookConfiguration %s has " INTEL_WEBHOOK_NAME,
                   OBJECT_NAME(configuration));
        if (!check_webhook_serves(snapshot))
            report_fix(report, "keep it until kubefpga's webhook runs, or pods go untranslated");
        else if (json_array_size(JSON_AT(configuration, "webhooks")) > 1)
            report_fix(report,
                       "remove that entry alone, since the others serve other devices: kubectl "
                       "patch mutatingwebhookconfiguration %s -p '{\"webhooks\": [{\"name\": "
                       "\"" INTEL_WEBHOOK_NAME "\", \"$patch\": \"delete\"}]}'",
                       OBJECT_NAME(configuration));
        else
            report_fix(report, "kubectl delete mutatingwebhookconfiguration %s",
                       OBJECT_NAME(configuration));
    }
}

static void report_intel_servers(struct report *report, const struct check_snapshot *snapshot)
{
    reading_was_read(report, &snapshot->intel_deployments, "Deployments");
    JSON_EACH (server, snapshot->intel_deployments.value) {
        report_add(report, FINDING_WARNING, "Deployment %s/%s runs Intel's FPGA webhook",
                   OBJECT_NAMESPACE(server), OBJECT_NAME(server));
        if (has_intels_entry(snapshot) || !check_webhook_serves(snapshot))
            report_fix(report, "keep it until kubefpga's webhook has replaced Intel's entry");
        else
            report_fix(report, "kubectl delete -n %s deployment %s", OBJECT_NAMESPACE(server),
                       OBJECT_NAME(server));
    }
}

static void report_intel_crds(struct report *report, const struct check_snapshot *snapshot)
{
    const json_t *served = snapshot->mapping_api.value;
    AUTO_LISTING struct listing old = { 0 };

    for (size_t i = 0; i < MAPPING_INTEL_KINDS; i++) {
        const char *plural = mapping_resources[i].plural;

        if (kube_discovery_has(served, plural, NULL) &&
            !kube_discovery_has(served, plural, "status"))
            listing_add(&old, "%s", plural);
    }
    if (listing_count(&old) > 0) {
        report_add(report, FINDING_WARNING,
                   "the CRDs of %s are Intel's, which work but give mappings no status",
                   listing_text(&old));
        /* All of crds/ would take fields of the others from Helm, and fail its upgrades. */
        report_fix(report,
                   "%sin kubefpga's source, run: kubectl apply --server-side --force-conflicts "
                   "-f crds/acceleratorfunctions.yaml -f crds/fpgaregions.yaml",
                   has_intels_entry(snapshot) ? "once Intel's webhook is out, " : "");
    }
    if (kube_discovery_has(snapshot->intel_api.value, "fpgadeviceplugins", NULL)) {
        report_add(report, FINDING_WARNING, "Intel's operator has the CRD of FpgaDevicePlugin");
        report_fix(report, "keep the operator if it serves other devices, but have no "
                           "FpgaDevicePlugin: kubectl get fpgadeviceplugins");
    }
}

void check_intel(const struct checking *work)
{
    const struct check_snapshot *snapshot = work->snapshot;
    size_t before = work->report->count;

    report_intel_plugins(work->report, snapshot);
    report_intel_entries(work->report, snapshot);
    report_intel_servers(work->report, snapshot);
    report_intel_crds(work->report, snapshot);
    if (work->report->count == before)
        report_add(work->report, FINDING_OK, "nothing of Intel's FPGA stack is left");
}
