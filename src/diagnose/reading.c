#include "reading.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    LISTING_SHOWN = 5
};

bool reading_pod_is_ready(const json_t *pod)
{
    return condition_if(pod, "Ready", "True") && !JSON_AT(pod, "metadata", "deletionTimestamp");
}

bool reading_pod_has_ended(const json_t *pod)
{
    return TEXT_IS_ONE_OF(JSON_TEXT_AT(pod, "status", "phase"), "Succeeded", "Failed");
}

json_t *reading_container_statuses(const json_t *pod)
{
    json_t *statuses = json_array();

    json_array_extend(statuses, JSON_AT(pod, "status", "initContainerStatuses"));
    json_array_extend(statuses, JSON_AT(pod, "status", "containerStatuses"));
    return statuses;
}

json_t *reading_stuck_container(const json_t *statuses)
{
    JSON_EACH (status, statuses) {
        const char *reason = JSON_TEXT_AT(status, "state", "waiting", "reason");

        if (!TEXT_IS_ONE_OF(reason, "", "ContainerCreating", "PodInitializing"))
            return status;
    }
    return NULL;
}

json_t *reading_current_condition(const json_t *object, const char *type)
{
    if (!json_equal(JSON_AT(object, "metadata", "generation"),
                    JSON_AT(object, "status", "observedGeneration")))
        return NULL;
    return condition_find(JSON_AT(object, "status", "conditions"), type);
}

/* In UTC, so that text order is time order. */
static const char *event_time(const json_t *event)
{
    const char *last = JSON_TEXT_AT(event, "lastTimestamp");

    return last[0] ? last : JSON_TEXT_AT(event, "metadata", "creationTimestamp");
}

json_t *reading_newest_event(const json_t *events, const char *reason)
{
    json_t *newest = NULL;

    JSON_EACH (event, events) {
        if (text_equal(JSON_TEXT_AT(event, "reason"), reason) &&
            strcmp(event_time(event), event_time(newest)) >= 0)
            newest = event;
    }
    return newest;
}

/* Deployments and ReplicaSets have a condition for it, and other kinds only Events. */
const char *reading_creation_failure(const json_t *workload, const json_t *events,
                                     const json_t *pod)
{
    const json_t *condition = condition_if(workload, "ReplicaFailure", "True");
    const json_t *failed = reading_newest_event(events, "FailedCreate");
    const json_t *created = reading_newest_event(events, "SuccessfulCreate");

    if (condition)
        return JSON_TEXT_AT(condition, "message");
    /* After many failures Kubernetes drops the Event of a success, so the pod counts too. */
    if (strcmp(event_time(failed), event_time(created)) > 0 &&
        strcmp(event_time(failed), JSON_TEXT_AT(pod, "metadata", "creationTimestamp")) > 0)
        return JSON_TEXT_AT(failed, "message");
    return "";
}

json_t *reading_ready_agents(const struct install *install)
{
    if (!install->pods.value || !install_find(&install->daemon_sets, "agent"))
        return NULL;

    json_t *ready = json_object();
    JSON_EACH (pod, install->pods.value) {
        if (text_equal(install_component_of(pod), "agent") && reading_pod_is_ready(pod))
            json_object_set(ready, JSON_TEXT_AT(pod, "spec", "nodeName"), pod);
    }
    return ready;
}

struct catalog *reading_catalog(const json_t *mappings, const json_t *bitstreams, bool with_shells)
{
    struct catalog *catalog = catalog_new();
    struct declared_ids ids;
    enum mapping_kind kind;

    catalog_set_shell_policy(catalog, (struct shell_policy){ .is_on = with_shells });
    JSON_EACH (object, bitstreams) {
        if (mapping_read_bitstream(object, &ids, &(struct error){ 0 }) == 0)
            catalog_set_bitstream(catalog, OBJECT_NAME(object), &ids);
    }
    JSON_EACH (object, mappings) {
        if (mapping_kind_parse(JSON_TEXT_AT(object, "kind"), &kind))
            catalog_put(catalog, OBJECT_NAMESPACE(object), mapping_from_json(kind, object));
    }
    return catalog;
}

bool reading_was_read(struct report *report, const struct seen *seen, const char *what)
{
    if (!seen->value)
        report_add(report, FINDING_UNKNOWN, "cannot read %s (%s)", what, seen_why_not(seen));
    return seen->value != NULL;
}

void listing_add(struct listing *listing, const char *format, ...)
{
    char entry[LISTING_ENTRY_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(entry, sizeof entry, format, arguments);
    va_end(arguments);
    if (!listing->entries)
        listing->entries = json_object();
    json_object_set_new_nocheck(listing->entries, entry, json_true());
}

size_t listing_count(const struct listing *listing)
{
    return json_object_size(listing->entries);
}

const char *listing_text(struct listing *listing)
{
    void *next = json_object_iter(listing->entries);
    size_t shown = 0;

    buffer_release(&listing->text);
    listing->text = (struct buffer){ 0 };
    for (; next && shown < LISTING_SHOWN; next = json_object_iter_next(listing->entries, next))
        buffer_printf(&listing->text, "%s%s", shown++ > 0 ? ", " : "", json_object_iter_key(next));
    if (next)
        buffer_printf(&listing->text, " and %zu more", listing_count(listing) - shown);
    return buffer_text(&listing->text);
}

void listing_release(struct listing *listing)
{
    buffer_release(&listing->text);
    json_decref(listing->entries);
}

void reading_advise_on_daemon(struct report *report, const json_t *workload, const char *component)
{
    if (workload)
        report_fix(report,
                   "see why with: kubectl describe -n %s deployments,daemonsets,pods -l "
                   "app.kubernetes.io/component=%s",
                   OBJECT_NAMESPACE(workload), component);
    else
        report_fix(report, "install the kubefpga chart");
}
