/* What the verbs that work against a cluster share: kubectl's flags, the client, and reports. */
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

/* Rows for a flag table. `namespace_help` says what the verb takes a namespace for. */
/* clang-format off */
#define CLUSTER_FLAGS(cluster, namespace_help)                                                     \
    { .name = "namespace", .letter = 'n', .value_name = "NS", .text = &(cluster)->namespace,       \
      .help = (namespace_help) },                                                                  \
    { .name = "context", .value_name = "NAME", .text = &(cluster)->context,                        \
      .help = "the kubeconfig's context to use" },                                                 \
    { .name = "kubeconfig", .value_name = "FILE", .text = &(cluster)->kubeconfig,                  \
      .help = "else $KUBECONFIG, the service account or ~/.kube/config" }
/* clang-format on */

/* Also gives `namespace` the context's, where no flag has set it. */
int cluster_connect(struct cluster *cluster, struct error *err);
void cluster_release(struct cluster *cluster);
#define AUTO_CLUSTER __attribute__((cleanup(cluster_release)))

/* Prints the findings, as text or as {ok, findings}. Returns the status to exit with. */
int cluster_print_report(const struct report *report, bool ok, enum output_format format);
