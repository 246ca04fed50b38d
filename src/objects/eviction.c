#include <kubefpga/objects/eviction.h>

#include "job_retries.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/dra.h>

#include <strings.h>

static const struct pick_field annotation_fields[] = {
    { PICK_KEY(ANNOTATION_EVICT_ON_FAILURE) },
    { PICK_KEY(ANNOTATION_INDEX_FAILURES) },
    { 0 },
};

static const struct pick_field metadata_fields[] = {
    { PICK_KEY("deletionTimestamp") },
    { PICK_KEY("ownerReferences"), .type = PICK_ANY },
    { PICK_KEY("annotations"), .type = PICK_OBJECT, .fields = annotation_fields },
    { 0 },
};

static const struct pick_field container_status_fields[] = {
    { PICK_KEY("name"), .selects = true },
    { PICK_KEY("state"), .type = PICK_ANY },
    { 0 },
};

static const struct pick_field status_fields[] = {
    { PICK_KEY("phase") },
    { PICK_KEY("conditions"), .type = PICK_ANY },
    { PICK_KEY("initContainerStatuses"), .type = PICK_LIST, .fields = container_status_fields },
    { PICK_KEY("containerStatuses"), .type = PICK_LIST, .fields = container_status_fields },
    { PICK_KEY("resourceClaimStatuses"), .type = PICK_ANY },
    { 0 },
};

static const struct pick_field resources_fields[] = {
    { PICK_KEY("claims"), .type = PICK_ANY },
    { 0 },
};

static const struct pick_field container_fields[] = {
    { PICK_KEY("name"), .selects = true },
    { PICK_KEY("resources"), .type = PICK_OBJECT, .fields = resources_fields },
    { 0 },
};

static const struct pick_field volume_fields[] = {
    { PICK_KEY("name"), .selects = true },
    { PICK_KEY("emptyDir"), .type = PICK_ANY },
    { 0 },
};

static const struct pick_field spec_fields[] = {
    { PICK_KEY("nodeName") },
    { PICK_KEY("initContainers"), .type = PICK_LIST, .fields = container_fields },
    { PICK_KEY("containers"), .type = PICK_LIST, .fields = container_fields },
    { PICK_KEY("resourceClaims"), .type = PICK_ANY },
    { PICK_KEY("volumes"), .type = PICK_LIST, .fields = volume_fields },
    { 0 },
};

static const struct pick_field pod_fields[] = {
    { PICK_KEY("metadata"), .type = PICK_OBJECT, .fields = metadata_fields },
    { PICK_KEY("spec"), .type = PICK_OBJECT, .fields = spec_fields },
    { PICK_KEY("status"), .type = PICK_OBJECT, .fields = status_fields },
    { 0 },
};

struct evictee eviction_holder_of(const struct device *device)
{
    return (struct evictee){ device->holder.namespace, device->holder.pod, device->holder.uid,
                             device->node };
}

static bool is_on_its_way_out(const json_t *pod)
{
    return JSON_AT(pod, "metadata", "deletionTimestamp") ||
           TEXT_IS_ONE_OF(JSON_TEXT_AT(pod, "status", "phase"), "Succeeded", "Failed");
}

int eviction_fetch_pod(struct kube_client *client, const struct evictee *who,
                       const struct kube_limits *limits, json_t **pod, struct error *err)
{
    const struct kube_target target = { &kube_pods, who->namespace, who->name,
                                        .fields = { pod_fields } };
    json_auto_t *found = kube_get(client, &target, limits, err);

    *pod = NULL;
    if (!found)
        return err->code == KUBE_NOT_FOUND ? 0 : -1;

    /* The name may have passed to another pod, and an agent's word counts only for its own node. */
    if (TEXT_IS_ONE_OF(who->uid, JSON_TEXT_AT(found, "metadata", "uid"), "") &&
        text_equal(JSON_TEXT_AT(found, "spec", "nodeName"), who->node) && !is_on_its_way_out(found))
        *pod = STEAL(found);
    return 0;
}

static const json_t *find_controller(const json_t *pod)
{
    const json_t *owner;
    size_t i;

    json_array_foreach (JSON_AT(pod, "metadata", "ownerReferences"), i, owner) {
        if (json_is_true(JSON_AT(owner, "controller")))
            return owner;
    }
    return NULL;
}

int eviction_fetch_job(struct kube_client *client, const json_t *pod,
                       const struct kube_limits *limits, json_t **job, struct error *err)
{
    const json_t *owner = find_controller(pod);

    *job = NULL;
    if (!job_is_owner(owner))
        return 0;
    return job_fetch(client, JSON_TEXT_AT(pod, "metadata", "namespace"), owner, limits, job, err);
}

const char *eviction_why_unreplaced(const json_t *pod, const json_t *job)
{
    const json_t *owner = find_controller(pod);

    /* A Node owns the mirror of a static pod. */
    if (!owner || text_equal(JSON_TEXT_AT(owner, "kind"), "Node"))
        return "no controller would replace it";
    if (!job_is_owner(owner))
        return NULL;
    if (!text_equal(JSON_TEXT_AT(job, "metadata", "uid"), JSON_TEXT_AT(owner, "uid")))
        return "its Job has been deleted";
    return job_why_unreplaced(job, pod);
}

bool eviction_loses_emptydir(const json_t *pod)
{
    const json_t *volume;
    size_t i;

    json_array_foreach (JSON_AT(pod, "spec", "volumes"), i, volume) {
        if (JSON_AT(volume, "emptyDir"))
            return true;
    }
    return false;
}

static bool has_port(const json_t *pod, const json_t *container, const struct port_use *use)
{
    const json_t *claim;
    size_t i;

    if (use->container)
        return text_equal(JSON_TEXT_AT(container, "name"), use->container);
    json_array_foreach (JSON_AT(container, "resources", "claims"), i, claim) {
        if (text_equal(dra_pod_claim_name(pod, JSON_TEXT_AT(claim, "name")), use->resource_claim) &&
            TEXT_IS_ONE_OF(JSON_TEXT_AT(claim, "request"), use->request, ""))
            return true;
    }
    return false;
}

static bool has_succeeded(const json_t *status)
{
    const json_t *exit_code = JSON_AT(status, "state", "terminated", "exitCode");

    return exit_code && json_integer_value(exit_code) == 0;
}

static bool any_needs_port(const json_t *pod, const char *containers_key, const char *statuses_key,
                           const struct port_use *use)
{
    const json_t *statuses = JSON_AT(pod, "status", statuses_key);
    const json_t *container;
    size_t i;

    json_array_foreach (JSON_AT(pod, "spec", containers_key), i, container) {
        if (has_port(pod, container, use) &&
            !has_succeeded(json_find_named(statuses, JSON_TEXT_AT(container, "name"))))
            return true;
    }
    return false;
}

const char *eviction_why_spared(const json_t *pod, const json_t *job, const struct port_use *use)
{
    const json_t *choice = JSON_AT(pod, "metadata", "annotations", ANNOTATION_EVICT_ON_FAILURE);

    /* Whoever writes "no" or "False" does not want it either. */
    if (choice && strcasecmp(json_text_or_empty(choice), "true") != 0)
        return "its annotation " ANNOTATION_EVICT_ON_FAILURE " opts out";
    if (!any_needs_port(pod, "initContainers", "initContainerStatuses", use) &&
        !any_needs_port(pod, "containers", "containerStatuses", use))
        return "every container that had the card has finished";
    return eviction_why_unreplaced(pod, job);
}

int eviction_request(struct kube_client *client, const json_t *pod, int64_t grace_seconds,
                     bool dry_run, const struct kube_limits *limits, struct error *err)
{
    const struct kube_target target = {
        &kube_pods,
        .namespace = JSON_TEXT_AT(pod, "metadata", "namespace"),
        .name = JSON_TEXT_AT(pod, "metadata", "name"),
        .subresource = "eviction",
        .dry_run = dry_run,
    };
    json_t *options =
        json_pack("{s:{s:s}, s:o*}", "preconditions", "uid", JSON_TEXT_AT(pod, "metadata", "uid"),
                  "gracePeriodSeconds", grace_seconds < 0 ? NULL : json_integer(grace_seconds));
    json_auto_t *eviction =
        json_pack("{s:s, s:s, s:{s:s, s:s, s:{s:s}}, s:o}", "apiVersion", "policy/v1", "kind",
                  "Eviction", "metadata", "namespace", target.namespace, "name", target.name,
                  "labels", LABEL_EVICTION, "true", "deleteOptions", options);
    json_auto_t *answer = kube_create(client, &target, eviction, limits, err);

    return answer || err->code == KUBE_NOT_FOUND ? 0 : -1;
}
