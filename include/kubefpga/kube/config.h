/* Where the API server is and who we are to it, found as kubectl and client-go find them. */
#pragma once

#include <kubefpga/base/error.h>
#include <kubefpga/base/stop.h>

/* kubectl's flags of these names, which win over a kubeconfig. Start from `{ 0 }`. */
struct kube_flags {
    const char *kubeconfig;
    const char *context;
    const char *cluster;
    const char *user;

    const char *server;
    const char *certificate_authority;
    const char *tls_server_name;
    bool insecure;

    const char *token;
    const char *client_certificate;
    const char *client_key;
    const char *username;
    const char *password;

    const char *as;
    const char *as_uid;
    const char *const *as_groups;
    size_t as_group_count;

    int64_t request_timeout_ms; /* in place of every call's own; 0: not set */

    /* Not kubectl's. Nobody is there to log in, so a credential plugin is not waited for long. */
    bool unattended;
};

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
    bool unattended;
    int64_t request_timeout_ms;
    char *default_namespace;        /* the context's or the pod's, else "default" */
    struct kube_identity *identity; /* private */
};

/*
 * Takes the first of: --kubeconfig, the files in $KUBECONFIG, the pod's service account and
 * ~/.kube/config. Returns NULL on failure.
 * $KUBEFPGA_SERVICE_ACCOUNT_DIR moves the service account's folder.
 */
struct kube_config *kube_config_load(const struct kube_flags *flags, struct error *err);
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
 * or runs the credential plugin when they are due. Waits for that until `stop`, which may be NULL,
 * or `deadline_ms` by clock_monotonic_ms(); the plugin then runs on for the next call. Thread-safe.
 */
int kube_config_credentials(const struct kube_config *config, int64_t deadline_ms,
                            const struct stop *stop, struct kube_credentials *out,
                            struct error *err);

/* After a 401: has the next call fetch them anew, unless that has happened since. Thread-safe. */
void kube_config_invalidate(const struct kube_config *config,
                            const struct kube_credentials *refused);

void kube_credentials_release(struct kube_credentials *credentials);
#define AUTO_CREDENTIALS __attribute__((cleanup(kube_credentials_release)))
