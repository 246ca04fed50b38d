/* The flags that the webhook, the controller and the agent share. */
#pragma once

#include "verb.h"

struct daemon_flags {
    const char *kubeconfig;
    const char *health_listen;
    const char *log_level;
    const char *log_format;
};

#define DAEMON_FLAG_DEFAULTS                                                                       \
    {                                                                                              \
        .health_listen = ":8081", .log_level = "info", .log_format = "text"                        \
    }

/* Rows for a flag table. */
/* clang-format off */
#define DAEMON_FLAGS(values)                                                                       \
    { .name = "kubeconfig", .value_name = "FILE", .text = &(values)->kubeconfig,                   \
      .help = "else $KUBECONFIG, the service account or ~/.kube/config" },                         \
    { .name = "health-listen", .value_name = "ADDR:PORT", .text = &(values)->health_listen,        \
      .help = "where to serve /healthz, /readyz and /metrics" },                                   \
    { .name = "log-level", .value_name = "LEVEL", .text = &(values)->log_level,                    \
      .help = "debug, info, warning or error" },                                                   \
    { .name = "log-format", .value_name = "FORMAT", .text = &(values)->log_format,                 \
      .help = "text or json" }
/* clang-format on */

/* As flags_parse(), and then sets up logging. */
int daemon_parse_flags(const struct verb *verb, int argc, char **argv, const struct flag *flags,
                       const struct daemon_flags *values);

/* Logs why the daemon cannot go on, and returns EXIT_FAILED. */
int daemon_fail(const struct error *err);
