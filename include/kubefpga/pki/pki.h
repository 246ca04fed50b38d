/* A small certificate authority. Times are Unix seconds, and are passed in. Thread-safe. */
#pragma once

#include <kubefpga/base/error.h>

/* A certificate and its private key, as PEM. Immutable. */
struct pki_pair {
    char *certificate;
    char *key;
    int64_t expires;
    bool is_own; /* a CA that pki_authority_new() made, and not a user */
};

/* Each of these returns a pair that the caller frees, or NULL. */

/* A self-signed P-384 CA. Like a server's, it is backdated an hour for clocks that lag. */
struct pki_pair *pki_authority_new(int64_t now, int64_t expires, struct error *err);

/* Fails unless the first certificate is a CA's and the key belongs to it. */
struct pki_pair *pki_authority_parse(const char *certificate, const char *key, struct error *err);

/* A P-256 server certificate for these DNS names and IP addresses. It never outlives its CA. */
struct pki_pair *pki_issue(const struct pki_pair *authority, const char *const *hosts,
                           size_t host_count, int64_t now, int64_t expires, struct error *err);

__attribute__((returns_nonnull)) struct pki_pair *pki_pair_copy(const struct pki_pair *pair);
void pki_pair_free(struct pki_pair *pair);
DEFINE_CLEANUP(struct pki_pair *, pki_pair_free)

/* Whether a certificate can name this host. */
bool pki_host_is_valid(const char *host);

/* A bundle is any text with PEM certificates in it. */
bool pki_bundle_contains(const char *bundle, const struct pki_pair *authority);

/* When its longest-lived certificate expires; 0 if it has none. */
int64_t pki_bundle_expiry(const char *bundle);

/* Whether it has an unexpired certificate besides the authority's. */
bool pki_bundle_contains_other(const char *bundle, const struct pki_pair *authority, int64_t now);

/* All of its text but the CAs of our own making that expire before `time`. The caller frees it. */
char *pki_bundle_without_own(const char *bundle, int64_t time);
