/* A kubeconfig's user, as credentials that are cached and kept fresh. */
#pragma once

#include <kubefpga/base/json.h>
#include <kubefpga/kube/config.h>

enum {
    /* An error's code: the credential plugin is still at work, so ask again. */
    IDENTITY_PENDING = -1
};

/* Keeps references to both. `user` may be NULL. Reads and runs nothing yet. NULL on failure. */
struct kube_identity *kube_identity_new(const json_t *user, const json_t *cluster, bool unattended,
                                        struct error *err);
void kube_identity_free(struct kube_identity *identity);

/* As kube_config_credentials(), at a given wall time, but never waits for the plugin. */
int kube_identity_credentials(struct kube_identity *identity, int64_t now_us,
                              struct kube_credentials *out, struct error *err);
