/* The certificate that the webhook serves: from files, or issued by a CA of its own. */
#pragma once

#include <kubefpga/kube/client.h>

#include <gnutls/abstract.h>

/* The texts must outlive the source. Unset ones are NULL. */
struct certificate_options {
    const char *cert_file;
    const char *key_file;

    /* Or else, self-managed: */
    const char *secret;
    const char *namespace;
    const char *service;
    const char *const *configurations; /* whose caBundles are kept; the first must exist */
    size_t configuration_count;
    const char *const *hosts; /* further DNS names and IP addresses */
    size_t host_count;
    int64_t ca_lifetime_ms;
    int64_t lifetime_ms;
};

/* Fails, in the words of the flags, unless the options make exactly one whole form. */
int certificate_options_check(const struct certificate_options *options, struct error *err);

struct certificates;

/*
 * Starts the process's one source. Files must be valid now. `client` is used only where
 * options->secret is set, and the server need not be up. Returns NULL on failure.
 */
struct certificates *certificates_start(const struct certificate_options *options,
                                        struct kube_client *client, struct error *err);
void certificates_stop(struct certificates *certificates);
DEFINE_CLEANUP(struct certificates *, certificates_stop)

/* 0 while it serves a certificate; if self-managed, one that the caBundle trusts. Thread-safe. */
int certificates_ready(struct certificates *certificates, struct error *why_not);

/* The value for MHD_OPTION_HTTPS_CERT_CALLBACK2. Handshakes fail while there is no certificate. */
gnutls_certificate_retrieve_function3 certificates_retrieve;
