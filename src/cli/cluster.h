/* What the daemons and the verbs that work against a cluster share: flags, client and reports. */
#pragma once

#include "output.h"

#include <kubefpga/diagnose/report.h>
#include <kubefpga/kube/client.h>

/* Start from `{ 0 }`. */
struct cluster {
    struct kube_flags flags;
    struct flag_list as_groups;
    const char *request_timeout;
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
    { .name = "kubeconfig", .value_name = "FILE", .text = &(cluster)->flags.kubeconfig,            \
      .help = "else $KUBECONFIG, the service account or ~/.kube/config" }
#define CLUSTER_FLAGS(choices, namespace_help)                                                     \
    { .name = "namespace", .letter = 'n', .value_name = "NS", .text = &(choices)->namespace,       \
      .help = (namespace_help) },                                                                  \
    { .name = "context", .value_name = "NAME", .text = &(choices)->flags.context,                  \
      .help = "the kubeconfig's context to use" },                                                 \
    KUBECONFIG_FLAG(choices),                                                                      \
    { .name = "cluster", .value_name = "NAME", .text = &(choices)->flags.cluster,                  \
      .help = "the kubeconfig's cluster, in place of the context's" },                             \
    { .name = "user", .value_name = "NAME", .text = &(choices)->flags.user,                        \
      .help = "the kubeconfig's user, in place of the context's" },                                \
    { .name = "as", .value_name = "USER", .text = &(choices)->flags.as,                            \
      .help = "act as this user or service account" },                                             \
    { .name = "as-group", .value_name = "GROUP", .list = &(choices)->as_groups,                    \
      .help = "act as in this group; may be repeated" },                                           \
    { .name = "as-uid", .value_name = "UID", .text = &(choices)->flags.as_uid,                     \
      .help = "act with this UID" },                                                               \
    { .name = "request-timeout", .value_name = "DURATION", .text = &(choices)->request_timeout,    \
      .help = "for each request, or 0 for no limit; else 30s" },                                   \
    { .name = "server", .letter = 's', .value_name = "URL", .text = &(choices)->flags.server,      \
      .help = "the API server's address" },                                                        \
    { .name = "certificate-authority", .value_name = "FILE",                                       \
      .text = &(choices)->flags.certificate_authority, .help = "the CA of its certificate" },      \
    { .name = "tls-server-name", .value_name = "NAME", .text = &(choices)->flags.tls_server_name,  \
      .help = "the name in its certificate" },                                                     \
    { .name = "insecure-skip-tls-verify", .enabled = &(choices)->flags.insecure,                   \
      .help = "do not check its certificate" },                                                    \
    { .name = "token", .value_name = "TOKEN", .text = &(choices)->flags.token,                     \
      .help = "a bearer token" },                                                                  \
    { .name = "client-certificate", .value_name = "FILE",                                          \
      .text = &(choices)->flags.client_certificate, .help = "a client certificate" },              \
    { .name = "client-key", .value_name = "FILE", .text = &(choices)->flags.client_key,            \
      .help = "the client certificate's key" },                                                    \
    { .name = "username", .value_name = "NAME", .text = &(choices)->flags.username,                \
      .help = "for basic authentication" },                                                        \
    { .name = "password", .value_name = "PASSWORD", .text = &(choices)->flags.password,            \
      .help = "for basic authentication" }
#define DAEMON_FLAGS(cluster, values)                                                              \
    KUBECONFIG_FLAG(cluster),                                                                      \
    { .name = "health-listen", .value_name = "ADDR:PORT", .text = &(values)->health_listen,        \
      .help = "where to serve /healthz, /readyz and /metrics" },                                   \
    { .name = "log-level", .value_name = "LEVEL", .text = &(values)->log_level,                    \
      .help = "debug, info, warning or error" },                                                   \
    { .name = "log-format", .value_name = "FORMAT", .text = &(values)->log_format,                 \
      .help = "text or json" }
/* clang-format on */

/*
 * `component` is for kube_client_new(): "cli" for a verb, and else the daemon's name. Gives
 * `namespace` the context's, where no flag has.
 */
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
