#include <kubefpga/diagnose/install.h>

#include <kubefpga/base/text.h>

#include <ctype.h>

#define COMPONENT_LABEL "app.kubernetes.io/component"
#define CHART_PREFIX "kubefpga-"

const struct kube_resource kube_deployments = { "apps/v1", "deployments" };
const struct kube_resource kube_daemon_sets = { "apps/v1", "daemonsets" };

/* The chart's label survives a nameOverride; the name survives tools that strip Helm's labels. */
const char *install_component_of(const json_t *object)
{
    const json_t *labels = JSON_AT(object, "metadata", "labels");
    const char *chart = JSON_TEXT_AT(labels, "helm.sh/chart");
    bool from_our_chart = text_starts_with(chart, CHART_PREFIX) &&
                          isdigit((unsigned char)chart[strlen(CHART_PREFIX)]);

    if (from_our_chart || text_equal(JSON_TEXT_AT(labels, "app.kubernetes.io/name"), "kubefpga"))
        return JSON_TEXT_AT(labels, COMPONENT_LABEL);
    return "";
}

static bool is_ours(const json_t *object)
{
    return install_component_of(object)[0];
}

/* Every node has an agent, and the spec is most of a pod. */
static const struct pick_field pod_metadata[] = {
    { PICK_KEY("labels"), .type = PICK_ANY },
    { PICK_KEY("deletionTimestamp") },
    { 0 },
};
static const struct pick_field pod_spec[] = { { PICK_KEY("nodeName") }, { 0 } };
static const struct pick_field pod_fields[] = {
    { PICK_KEY("metadata"), .type = PICK_OBJECT, .fields = pod_metadata },
    { PICK_KEY("spec"), .type = PICK_OBJECT, .fields = pod_spec },
    { PICK_KEY("status"), .type = PICK_ANY },
    { 0 },
};

void install_fetch_on(struct install *install, struct kube_client *client, json_t *nodes,
                      bool may_lag)
{
    struct kube_target target = {
        &kube_deployments,
        .label_selector = COMPONENT_LABEL " in (webhook,controller,agent,check)",
    };

    seen_list_some(&install->deployments, client, &target, is_ours);
    target.resource = &kube_daemon_sets;
    seen_list_some(&install->daemon_sets, client, &target, is_ours);
    target.resource = &kube_pods;
    target.fields[0] = pod_fields;
    target.may_lag = may_lag;
    seen_list_each(&install->pods, client, &target, "spec.nodeName", nodes, is_ours);
}

void install_fetch(struct install *install, struct kube_client *client)
{
    install_fetch_on(install, client, NULL, false);
}

void install_release(struct install *install)
{
    seen_release(&install->deployments);
    seen_release(&install->daemon_sets);
    seen_release(&install->pods);
}

json_t *install_find(const struct seen *objects, const char *component)
{
    JSON_EACH (object, objects->value) {
        if (text_equal(install_component_of(object), component))
            return object;
    }
    return NULL;
}

bool install_is_our_entry(const json_t *webhook)
{
    return text_ends_with(JSON_TEXT_AT(webhook, "name"), ".kubefpga.io");
}

json_t *install_find_webhook(const json_t *configuration, const char *name)
{
    JSON_EACH (webhook, JSON_AT(configuration, "webhooks")) {
        if (text_equal(JSON_TEXT_AT(webhook, "name"), name))
            return webhook;
    }
    return NULL;
}
