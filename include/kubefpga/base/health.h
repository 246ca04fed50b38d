/* The plain HTTP server of every daemon: /healthz, /readyz and /metrics. */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/base/error.h>

/* Called on the server's thread. Returns 0 when ready, or -1 and says what it waits for. */
typedef int health_ready_check(void *context, struct error *why_not);

struct health_server;

/* Logs "serving health" with the port. Returns NULL on failure. */
struct health_server *health_server_start(const char *address, health_ready_check *check,
                                          void *context, struct error *err);

struct health_request {
    const char *path;
    const char *authorization; /* the header's value, or NULL */
    const char *address;       /* of the client, without its port */
};

enum {
    HEALTH_OK = 200
};

/* Answers a GET on the server's thread: writes the body, and returns the status. */
typedef unsigned health_route(void *context, const struct health_request *request,
                              struct buffer *body);

/* A further server, for answers that may be slow and must hold up no probe. Logs "serving NAME". */
struct health_server *health_server_start_route(const char *name, const char *address,
                                                health_route *route, void *context,
                                                struct error *err);

void health_server_stop(struct health_server *server);
DEFINE_CLEANUP(struct health_server *, health_server_stop)
