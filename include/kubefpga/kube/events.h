/* Events, as `kubectl describe` shows them. Needs create and patch on the core group's events. */
#pragma once

#include <kubefpga/kube/client.h>

/* What an Event is about. */
struct kube_subject {
    const char *api_version;
    const char *kind;
    const char *namespace; /* NULL or "" if cluster-scoped: the Event then goes to "default" */
    const char *name;
    const char *uid; /* kubectl describe finds Events by it */
};

enum kube_event_type {
    KUBE_EVENT_NORMAL,
    KUBE_EVENT_WARNING,
};

struct kube_events;

/* `component` and `host`, which may be NULL, say who reports. It borrows both. */
struct kube_events *kube_events_start(struct kube_client *client, const char *component,
                                      const char *host);

/* Sends what is waiting, for two seconds at most, and frees. */
void kube_events_stop(struct kube_events *events);
DEFINE_CLEANUP(struct kube_events *, kube_events_stop)

/*
 * Never waits for the server. A repeat raises the first Event's count; when too many different
 * ones are waiting, it is dropped. `reason` is one CamelCase word. Thread-safe.
 */
PRINTF_LIKE(5, 6)
void kube_events_record(struct kube_events *events, const struct kube_subject *subject,
                        enum kube_event_type type, const char *reason, const char *format, ...);
