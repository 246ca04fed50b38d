#include <kubefpga/diagnose/explain.h>

#include "explain_sample.h"
#include "reading.h"

#include <kubefpga/objects/bitstream.h>
#include <kubefpga/objects/dra.h>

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

/* Selectors may overlap. A Deployment names each ReplicaSet after itself and the pods' hash. */
static bool is_anothers(const json_t *pod, const json_t *workload)
{
    AUTO_FREE char *replica_set =
        xasprintf("%s-%s", OBJECT_NAME(workload),
                  JSON_TEXT_AT(pod, "metadata", "labels", "pod-template-hash"));
    bool is_deployment = text_equal(JSON_TEXT_AT(workload, "kind"), "Deployment");

    JSON_EACH (owner, JSON_AT(pod, "metadata", "ownerReferences")) {
        if (!json_is_true(JSON_AT(owner, "controller")))
            continue;
        if (is_deployment)
            return !text_equal(JSON_TEXT_AT(owner, "name"), replica_set);
        return !json_equal(JSON_AT(owner, "uid"), JSON_AT(workload, "metadata", "uid"));
    }
    return false;
}

/* How much a pod says of its workload. One that has failed is replaced, until a Job gives up. */
enum standing {
    STANDING_LEAVING,
    STANDING_FAILED,
    STANDING_SUCCEEDED,
    STANDING_CURRENT,
};

static enum standing standing_of(const json_t *pod, const json_t *workload)
{
    const char *phase = JSON_TEXT_AT(pod, "status", "phase");

    if (JSON_AT(pod, "metadata", "deletionTimestamp"))
        return STANDING_LEAVING;
    if (text_equal(phase, "Failed") && !condition_if(workload, "Failed", "True"))
        return STANDING_FAILED;
    return text_equal(phase, "Succeeded") ? STANDING_SUCCEEDED : STANDING_CURRENT;
}

/* Keeps those of the highest standing. */
static void fetch_pods_of(struct seen *pods, const json_t *workload, struct kube_client *client)
{
    AUTO_FREE char *selector = selector_text(JSON_AT(workload, "spec", "selector"));
    const struct kube_target target = {
        &kube_pods,
        .namespace = OBJECT_NAMESPACE(workload),
        .label_selector = selector,
        .keeps_unreadable = true,
    };
    enum standing highest = STANDING_LEAVING;

    seen_list(pods, client, &target);
    json_auto_t *listed = json_copy(pods->value);
    json_array_clear(pods->value);
    JSON_EACH (pod, listed) {
        enum standing standing = standing_of(pod, workload);

        if (standing < highest || is_anothers(pod, workload))
            continue;
        if (standing > highest)
            json_array_clear(pods->value);
        highest = standing;
        json_array_append(pods->value, pod);
    }
}

/* One request, for the pod with this UID or, for "", for all. */
static json_t *fetch_pod_failures(struct kube_client *client, const char *namespace,
                                  const char *pod_uid)
{
    AUTO_FREE char *selector =
        xasprintf("involvedObject.kind=Pod,type=Warning,reason!=FailedScheduling%s%s",
                  pod_uid[0] ? ",involvedObject.uid=" : "", pod_uid);
    const struct kube_target target = {
        &kube_core_events,
        .namespace = namespace,
        .field_selector = selector,
    };
    AUTO_SEEN struct seen events = { 0 };
    json_t *by_pod = json_object();

    seen_list(&events, client, &target);
    JSON_EACH (event, events.value) {
        const char *uid = JSON_TEXT_AT(event, "involvedObject", "uid");

        if (!json_object_get(by_pod, uid))
            json_object_set_new(by_pod, uid, json_array());
        json_array_append(json_object_get(by_pod, uid), event);
    }
    return by_pod;
}

static void add_name(json_t *names, const char *name)
{
    if (name[0])
        json_object_set_new(names, name, json_true());
}

/* Of a pod that was named only its own, and for a workload all of the namespace's. */
static void fetch_claims(struct explain_snapshot *snapshot, struct kube_client *client,
                         const char *namespace)
{
    bool are_needed = JSON_AT(snapshot->workload, "spec", "template", "spec", "resourceClaims");

    JSON_EACH (pod, snapshot->pods.value)
        are_needed |= JSON_AT(pod, "spec", "resourceClaims") != NULL;
    if (!are_needed)
        return;

    const json_t *named = snapshot->workload ? NULL : json_array_get(snapshot->pods.value, 0);
    json_auto_t *claims = named ? json_object() : NULL;
    json_auto_t *templates = named ? json_object() : NULL;

    JSON_EACH (entry, JSON_AT(named, "spec", "resourceClaims")) {
        add_name(claims, dra_pod_claim_name(named, JSON_TEXT_AT(entry, "name")));
        add_name(templates, JSON_TEXT_AT(entry, "resourceClaimTemplateName"));
    }
    seen_list_each(&snapshot->claims, client,
                   &(struct kube_target){ &kube_resource_claims, .namespace = namespace },
                   "metadata.name", claims, NULL);
    seen_list_each(&snapshot->claim_templates, client,
                   &(struct kube_target){ &kube_resource_claim_templates, .namespace = namespace },
                   "metadata.name", templates, NULL);
}

int explain_fetch(struct explain_snapshot *snapshot, struct kube_client *client,
                  const struct kube_target *target, bool every_node, struct error *err)
{
    json_t *object = kube_get(client, target, NULL, err);

    if (!object)
        return -1;
    if (target->resource == &kube_pods) {
        snapshot->pods.value = json_pack("[o]", object);
    } else {
        snapshot->workload = object;
        seen_list_events(&snapshot->workload_events, client, object);
        fetch_pods_of(&snapshot->pods, object, client);
    }
    snapshot->pod_failures =
        fetch_pod_failures(client, target->namespace,
                           snapshot->workload ? "" : JSON_TEXT_AT(object, "metadata", "uid"));
    fetch_claims(snapshot, client, target->namespace);
    seen_list_mappings(&snapshot->mappings, client, target->namespace);
    seen_list_tunings(&snapshot->tunings, client, target->namespace);
    seen_list(&snapshot->bitstreams, client, &(struct kube_target){ .resource = &kube_bitstreams });
    sample_fetch_nodes(snapshot, client, every_node);
    return 0;
}

void explain_snapshot_release(struct explain_snapshot *snapshot)
{
    json_decref(snapshot->workload);
    json_decref(snapshot->pod_failures);
    seen_release(&snapshot->workload_events);
    seen_release(&snapshot->pods);
    seen_release(&snapshot->claims);
    seen_release(&snapshot->claim_templates);
    seen_release(&snapshot->mappings);
    seen_release(&snapshot->tunings);
    seen_release(&snapshot->bitstreams);
    inventory_release(&snapshot->inventory);
    install_release(&snapshot->install);
}
