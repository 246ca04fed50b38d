/* Removes what the daemons made, which Helm does not know of. */
#pragma once

#include <kubefpga/kube/client.h>

struct cleanup_options {
    const char *namespace; /* of the Secret and the Lease */
    const char *tls_secret;
    int64_t wait_ms; /* for the daemons' pods to end */
    bool dry_run;
    /* Told of each thing that was removed, such as "lease kubefpga-system/kubefpga-controller". */
    void (*removed)(const char *what, const struct cleanup_options *options);
    /* Told of each thing that is left on purpose, and why. */
    void (*kept)(const char *what);
    /* Told of each thing that could not be removed. The others are still tried. */
    void (*failed)(const struct error *why);
};

/* Changes nothing while kubefpga is installed. Can be run again after any failure. */
int cleanup_run(struct kube_client *client, const struct cleanup_options *options,
                struct error *err);

/* Pure. The merge patch that takes our labels and taint off a node, or NULL if it has none. */
json_t *cleanup_node_patch(const json_t *node);
