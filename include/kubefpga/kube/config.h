/* Where the API server is and who we are to it, found as kubectl and client-go find them. */
#pragma once

#include <kubefpga/base/error.h>

struct kube_identity;

/* Does not change once loaded. Optional texts are NULL where unset, never "". */
struct kube_config {
    char *server;  /* a URL with a scheme, perhaps a path, and no final slash */
    char *ca_file; /* at most one of these two; with neither, trust the system's CAs */
    char *ca_data; /* PEM */
    bool insecure;
    char *tls_server_name; /* for SNI and verification, in place of the server's host */
    char *proxy_url;
    bool in_cluster;
    char *default_namespace;        /* the context's or the pod's, else "default" */
    struct kube_identity *identity; /* private */
};

/*
 * Takes the first of: `kubeconfig`, the files in $KUBECONFIG, the pod's service account and
 * ~/.kube/config. Both `kubeconfig` and `context` may be NULL. Returns NULL on failure.
 * $KUBEFPGA_SERVICE_ACCOUNT_DIR moves the service account's folder.
 */
struct kube_config *kube_config_load(const char *kubeconfig, const char *context,
                                     struct error *err);
void kube_config_free(struct kube_config *config);
DEFINE_CLEANUP(struct kube_config *, kube_config_free)

/* What one request presents. Start from `{ 0 }`. */
struct kube_credentials {
    char **headers; /* whole lines, such as "Authorization: Bearer ..." */
    size_t header_count;
    char *certificate; /* PEM; both or neither */
    char *key;
    uint64_t generation; /* rises whenever credentials are fetched anew */
};

/*
 * Replaces `out` with a copy of the current credentials: call it for every request. Rereads files
 * or runs the credential plugin when they are due, and blocks meanwhile. Thread-safe.
 */
int kube_config_credentials(const struct kube_config *config, struct kube_credentials *out,
                            struct error *err);

/* After a 401: has the next call fetch them anew, unless that has happened since. Thread-safe. */
void kube_config_invalidate(const struct kube_config *config,
                            const struct kube_credentials *refused);

void kube_credentials_release(struct kube_credentials *credentials);
#define AUTO_CREDENTIALS __attribute__((cleanup(kube_credentials_release)))
