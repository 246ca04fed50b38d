/* One HTTP exchange with the API server, over a client's pool of connections. Thread-safe. */
#pragma once

#include <kubefpga/kube/client.h>

/* Takes the next bytes of a successful answer. Returns 0, or -1 to abandon it. */
typedef int transport_sink(const char *bytes, size_t length, void *context, struct error *err);

struct transport_request {
    const char *method;
    const char *path;
    const char *accept;
    const char *content_type; /* these two are NULL where nothing is sent */
    const char *body;

    int64_t deadline_ms; /* by clock_monotonic_ms() */
    int64_t idle_ms;     /* give up after so long without a byte; 0: only at the deadline */
    const struct stop *stop;

    transport_sink *sink;
    void (*on_accepted)(void *context); /* optional: a successful answer has begun */
    void *context;
};

enum transport_outcome {
    TRANSPORT_DONE,
    TRANSPORT_REFUSED,     /* with a status other than 2xx, which is the error's code */
    TRANSPORT_UNREACHABLE, /* no request was sent */
    TRANSPORT_BROKEN,      /* the connection failed once the request was on its way */
    TRANSPORT_TIMED_OUT,
    TRANSPORT_ABANDONED, /* by the sink or the stop */
};

struct transport_result {
    enum transport_outcome outcome;
    bool accepted;          /* a successful answer began, so the sink may have had bytes */
    int64_t retry_after_ms; /* -1 where the server did not say */
};

/* The name under which the client owns the fields that it writes. */
const char *transport_manager(const struct kube_client *client);

const struct kube_config *transport_config(const struct kube_client *client);

struct hurry {
    unsigned waiting; /* now */
    unsigned begun;   /* so far */
};

struct hurry transport_hurry(struct kube_client *client);

/* Sets `err` unless the outcome is TRANSPORT_DONE. After a 401 the credentials are fetched anew. */
struct transport_result transport_send(struct kube_client *client,
                                       const struct transport_request *request, struct error *err);
