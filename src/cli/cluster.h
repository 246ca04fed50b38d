/* What the daemons and the verbs that work against a cluster share: flags, client and reports. */
#pragma once

#include "output.h"

#include <kubefpga/diagnose/report.h>
#include <kubefpga/kube/client.h>

/* Start from `{ 0 }`. */
struct cluster {
    const char *kubeconfig;
    const char *context;
    const char *namespace;

    /* Set by cluster_connect(): */
    struct kube_config *config;
    struct kube_client *client;
};

struct daemon_flags {
    const char *health_listen;
    const char *log_level;
    const char *log_format;
};

/* clang-format off */
#define DAEMON_FLAG_DEFAULTS { .health_listen = ":8081", .log_level = "info", .log_format = "text" }

/* Rows for a flag table. `namespace_help` says what the verb takes a namespace for. */
#define KUBECONFIG_FLAG(cluster)                                                                   \
    { .name = "kubeconfig", .value_name = "FILE", .text = &(cluster)->kubeconfig,                  \
      .help = "else $KUBECONFIG, the service account or ~/.kube/config" }
#define CLUSTER_FLAGS(cluster, namespace_help)                                                     \
    { .name = "namespace", .letter = 'n', .value_name = "NS", .text = &(cluster)->namespace,       \
      .help = (namespace_help) },                                                                  \
    { .name = "context", .value_name = "NAME", .text = &(cluster)->context,                        \
      .help = "the kubeconfig's context to use" },                                                 \
    KUBECONFIG_FLAG(cluster)
#define DAEMON_FLAGS(cluster, values)                                                              \
    KUBECONFIG_FLAG(cluster),                                                                      \
    { .name = "health-listen", .value_name = "ADDR:PORT", .text = &(values)->health_listen,        \
      .help = "where to serve /healthz, /readyz and /metrics" },                                   \
    { .name = "log-level", .value_name = "LEVEL", .text = &(values)->log_level,                    \
      .help = "debug, info, warning or error" },                                                   \
    { .name = "log-format", .value_name = "FORMAT", .text = &(values)->log_format,                 \
      .help = "text or json" }
/* clang-format on */

/* `component` is for kube_client_new(). Gives `namespace` the context's, where no flag has. */
int cluster_connect(struct cluster *cluster, const char *component, struct error *err);
void cluster_release(struct cluster *cluster);
#define AUTO_CLUSTER __attribute__((cleanup(cluster_release)))

/* Prints the findings, as text or as {ok, findings}. Returns the status to exit with. */
int cluster_print_report(const struct report *report, bool ok, enum output_format format);

/* As flags_parse(), and then sets up logging. */
int daemon_parse_flags(const struct verb *verb, int argc, char **argv, const struct flag *flags,
                       const struct daemon_flags *values);

/* Logs why the daemon cannot go on, and returns EXIT_FAILED. */
int daemon_fail(const struct error *err);
