#include "reading.h"

#include <kubefpga/diagnose/check.h>
#include <kubefpga/mapping/quota.h>
#include <kubefpga/mapping/resource.h>
#include <kubefpga/objects/bitstream.h>
#include <kubefpga/objects/dra.h>
#include <kubefpga/objects/labels.h>
#include <kubefpga/objects/mapping_watch.h>

static void discover(struct seen *seen, struct kube_client *client, const char *api_version)
{
    seen->value = kube_discover(client, api_version, NULL, &seen->failure);
}

/* A denial shows that the webhook was reached, trusted and has the mappings, and needs none. */
static void send_probe(struct check_snapshot *snapshot, struct kube_client *client)
{
    const struct kube_target target = {
        &kube_pods,
        .namespace = snapshot->probe_namespace,
        .dry_run = true,
    };
    /* It passes the restricted Pod Security level, so that nothing but the webhook denies it. */
    json_auto_t *security = json_pack("{s:b, s:b, s:{s:[s]}, s:{s:s}}", "runAsNonRoot", true,
                                      "allowPrivilegeEscalation", false, "capabilities", "drop",
                                      "ALL", "seccompProfile", "type", "RuntimeDefault");
    json_auto_t *container = json_pack("{s:s, s:s, s:O, s:{s:{s:i}}}", "name", "probe", "image",
                                       "none", "securityContext", security, "resources", "limits",
                                       RESOURCE_PREFIX "kubefpga-check-unmapped", 1);
    json_auto_t *pod =
        json_pack("{s:s, s:s, s:{s:s}, s:{s:[O]}}", "apiVersion", "v1", "kind", "Pod", "metadata",
                  "generateName", "kubefpga-check-", "spec", "containers", container);

    snapshot->probe.value = kube_create(client, &target, pod, NULL, &snapshot->probe.failure);
}

/* By the image, since Intel's manifests, kustomizations and operator each name things their way. */
static bool is_intels(const json_t *workload)
{
    JSON_EACH (container, JSON_AT(workload, "spec", "template", "spec", "containers")) {
        const char *image = JSON_TEXT_AT(container, "image");

        if (strstr(image, "intel-fpga-plugin") || strstr(image, "intel-fpga-admissionwebhook"))
            return true;
    }
    return false;
}

static void fetch_daemons(struct check_snapshot *snapshot, struct kube_client *client)
{
    static const struct kube_resource namespaces = { "v1", "namespaces" };

    install_fetch(&snapshot->install, client);
    const json_t *controller = install_find(&snapshot->install.deployments, "controller");
    const json_t *agent = install_find(&snapshot->install.daemon_sets, "agent");

    if (controller) {
        const struct kube_target lease = { &kube_leases, OBJECT_NAMESPACE(controller),
                                           .name = CONTROLLER_LEASE };

        seen_get(&snapshot->lease, client, &lease);
    }
    if (agent) {
        const struct kube_target namespace = { &namespaces, .name = OBJECT_NAMESPACE(agent) };

        seen_get(&snapshot->agent_namespace, client, &namespace);
        seen_list_events(&snapshot->agent_events, client, agent);
    }
}

static bool limits_fpgas(const json_t *object)
{
    AUTO(quota_free) struct quota *quota = quota_from_json(object);

    return quota != NULL;
}

static void fetch_declared(struct check_snapshot *snapshot, struct kube_client *client)
{
    static const struct kube_resource pools = { DEVICE_API_VERSION, "fpgapools" };
    static const struct kube_resource quotas = { "v1", "resourcequotas" };

    seen_list(&snapshot->bitstreams, client, &(struct kube_target){ .resource = &kube_bitstreams });
    seen_list_mappings(&snapshot->mappings, client, NULL);
    seen_list(&snapshot->pools, client, &(struct kube_target){ .resource = &pools });
    seen_list_some(&snapshot->quotas, client, &(struct kube_target){ .resource = &quotas },
                   limits_fpgas);
    seen_list_tunings(&snapshot->tunings, client, NULL);
}

int check_fetch(struct check_snapshot *snapshot, struct kube_client *client,
                const char *probe_namespace, struct error *err)
{
    discover(&snapshot->mapping_api, client, mapping_resources[0].api_version);
    if (!snapshot->mapping_api.value && snapshot->mapping_api.failure.code != KUBE_NOT_FOUND) {
        *err = snapshot->mapping_api.failure;
        return -1;
    }
    discover(&snapshot->own_api, client, DEVICE_API_VERSION);
    discover(&snapshot->claim_api, client, DRA_API_VERSION);
    discover(&snapshot->intel_api, client, "deviceplugin.intel.com/v1");
    seen_list(&snapshot->configurations, client,
              &(struct kube_target){ .resource = &kube_webhook_configurations });
    snapshot->probe_namespace = probe_namespace;
    send_probe(snapshot, client);
    fetch_daemons(snapshot, client);
    inventory_fetch(&snapshot->inventory, client, NULL);
    seen_list(&snapshot->slices, client, &our_slices);
    fetch_declared(snapshot, client);
    seen_list_some(&snapshot->intel_deployments, client,
                   &(struct kube_target){ .resource = &kube_deployments }, is_intels);
    seen_list_some(&snapshot->intel_daemon_sets, client,
                   &(struct kube_target){ .resource = &kube_daemon_sets }, is_intels);
    seen_list(&snapshot->plugin_pods, client,
              &(struct kube_target){ &kube_pods, .label_selector = "name=device-plugin" });
    return 0;
}

void check_snapshot_release(struct check_snapshot *snapshot)
{
    seen_release(&snapshot->mapping_api);
    seen_release(&snapshot->own_api);
    seen_release(&snapshot->claim_api);
    seen_release(&snapshot->intel_api);
    seen_release(&snapshot->configurations);
    seen_release(&snapshot->probe);
    install_release(&snapshot->install);
    seen_release(&snapshot->lease);
    seen_release(&snapshot->agent_namespace);
    seen_release(&snapshot->agent_events);
    inventory_release(&snapshot->inventory);
    seen_release(&snapshot->slices);
    seen_release(&snapshot->bitstreams);
    seen_release(&snapshot->mappings);
    seen_release(&snapshot->pools);
    seen_release(&snapshot->quotas);
    seen_release(&snapshot->tunings);
    seen_release(&snapshot->intel_deployments);
    seen_release(&snapshot->intel_daemon_sets);
    seen_release(&snapshot->plugin_pods);
}
