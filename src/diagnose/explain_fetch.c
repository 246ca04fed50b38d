#include <kubefpga/diagnose/explain.h>

#include "reading.h"

#include <strings.h>

static const struct kube_resource replica_sets = { "apps/v1", "replicasets" };
static const struct kube_resource stateful_sets = { "apps/v1", "statefulsets" };
static const struct kube_resource jobs = { "batch/v1", "jobs" };

const struct kube_resource *explain_find_kind(const char *name)
{
    static const struct {
        const struct kube_resource *resource;
        const char *singular;
        const char *short_name;
    } kinds[] = {
        { &kube_pods, "pod", "po" },
        { &kube_deployments, "deployment", "deploy" },
        { &kube_daemon_sets, "daemonset", "ds" },
        { &replica_sets, "replicaset", "rs" },
        { &stateful_sets, "statefulset", "sts" },
        { &jobs, "job", "job" },
    };
    /* `kubectl get -o name` adds the group, as in deployment.apps. */
    AUTO_FREE char *word = xstrndup(name, strcspn(name, "."));

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (strcasecmp(word, kinds[i].resource->plural) == 0 ||
            strcasecmp(word, kinds[i].singular) == 0 || strcasecmp(word, kinds[i].short_name) == 0)
            return kinds[i].resource;
    }
    return NULL;
}

static void append_expression(struct buffer *text, const json_t *expression)
{
    const char *key = JSON_TEXT_AT(expression, "key");
    const char *relation = JSON_TEXT_AT(expression, "operator");
    const char *separator = "(";

    if (text_ends_with(relation, "In")) {
        buffer_printf(text, ",%s %s ", key, text_equal(relation, "In") ? "in" : "notin");
        JSON_EACH (value, JSON_AT(expression, "values")) {
            buffer_printf(text, "%s%s", separator, json_text_or_empty(value));
            separator = ",";
        }
        buffer_append_text(text, ")");
    } else {
        buffer_printf(text, ",%s%s", text_equal(relation, "Exists") ? "" : "!", key);
    }
}

static char *selector_text(const json_t *selector)
{
    AUTO_BUFFER struct buffer text = { 0 };
    json_t *labels = JSON_AT(selector, "matchLabels");
    const char *key;
    json_t *value;

    json_object_foreach (labels, key, value)
        buffer_printf(&text, ",%s=%s", key, json_text_or_empty(value));
    JSON_EACH (expression, JSON_AT(selector, "matchExpressions"))
        append_expression(&text, expression);
    return xstrdup(buffer_text(&text) + (text.length > 0));
}

static int interest_of(const json_t *pod)
{
    const char *phase = JSON_TEXT_AT(pod, "status", "phase");

    if (JSON_AT(pod, "metadata", "deletionTimestamp"))
        return 0;
    if (text_equal(phase, "Pending"))
        return 3;
    return text_equal(phase, "Running") && !reading_pod_is_ready(pod) ? 2 : 1;
}

/* The pod that is most likely the one that the user wonders about, or NULL. */
static json_t *fetch_pod_of(const json_t *workload, struct kube_client *client)
{
    AUTO_FREE char *selector = selector_text(JSON_AT(workload, "spec", "selector"));
    const struct kube_target target = {
        &kube_pods,
        .namespace = OBJECT_NAMESPACE(workload),
        .label_selector = selector,
    };
    AUTO_SEEN struct seen pods = { 0 };
    json_t *chosen = NULL;

    seen_list(&pods, client, &target);
    JSON_EACH (pod, pods.value) {
        if (!chosen || interest_of(pod) > interest_of(chosen))
            chosen = pod;
    }
    return json_incref(chosen);
}

int explain_fetch(struct explain_snapshot *snapshot, struct kube_client *client,
                  const struct kube_target *target, struct error *err)
{
    json_t *object = kube_get(client, target, NULL, err);

    if (!object)
        return -1;
    if (target->resource == &kube_pods) {
        snapshot->pod = object;
    } else {
        snapshot->workload = object;
        seen_list_events(&snapshot->workload_events, client, object);
        snapshot->pod = fetch_pod_of(object, client);
    }
    if (snapshot->pod)
        seen_list_events(&snapshot->pod_events, client, snapshot->pod);
    seen_list_mappings(&snapshot->mappings, client, target->namespace);
    inventory_fetch(&snapshot->inventory, client, JSON_TEXT_AT(snapshot->pod, "spec", "nodeName"),
                    NULL);
    install_fetch(&snapshot->install, client);
    return 0;
}

void explain_snapshot_release(struct explain_snapshot *snapshot)
{
    json_decref(snapshot->workload);
    json_decref(snapshot->pod);
    seen_release(&snapshot->workload_events);
    seen_release(&snapshot->pod_events);
    seen_release(&snapshot->mappings);
    inventory_release(&snapshot->inventory);
    install_release(&snapshot->install);
}
