/* The client's list and watch in the detail that an informer needs. */
#pragma once

#include "transport.h"

struct list_request {
    const struct kube_target *target;
    const char *version; /* "0": any; "" or NULL: the latest; else not older than this */
    bool unpaged;
    kube_object_visitor *visit;
    void *context;
    unsigned page_size;              /* 0 for the usual */
    enum transport_outcome *outcome; /* optional: gets that of the last request */
};

/* Returns the list's resourceVersion, which the caller frees, or NULL. */
char *kube_list_from(struct kube_client *client, const struct list_request *list,
                     const struct kube_limits *limits, struct error *err);

struct watch_request {
    const struct kube_target *target;
    const char *version;
    int timeout_seconds; /* after which the server ends it */
    int64_t idle_ms;
    const struct stop *stop;
    void (*on_accepted)(void *context);
    kube_object_visitor *visit; /* gets each event */
    void *context;
};

/* Lasts until the watch ends. */
struct transport_result kube_watch(struct kube_client *client, const struct watch_request *watch,
                                   struct error *err);
