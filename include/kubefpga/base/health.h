/* The plain HTTP server of every daemon: /healthz, /readyz and /metrics. */
#pragma once

#include <kubefpga/base/error.h>

/* Called on the server's thread. Returns 0 when ready, or -1 and says what it waits for. */
typedef int health_ready_check(void *context, struct error *why_not);

struct health_server;

/* Logs "serving health" with the port. Returns NULL on failure. */
struct health_server *health_server_start(const char *address, health_ready_check *check,
                                          void *context, struct error *err);
void health_server_stop(struct health_server *server);
DEFINE_CLEANUP(struct health_server *, health_server_stop)
