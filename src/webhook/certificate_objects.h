/* Where the CA lies in its Secret and in the webhook configuration. Pure. */
#pragma once

#include <kubefpga/base/json.h>
#include <kubefpga/pki/pki.h>

/* Whether the Secret has either part of a CA, valid or not. */
bool ca_secret_is_filled(const json_t *secret);

/* The caller frees the result, which is NULL on failure. */
struct pki_pair *ca_secret_read(const json_t *secret, struct error *err);

/* A copy of `secret`, or for NULL a new Secret called `name`, with this CA in place of our last. */
json_t *ca_secret_with(const json_t *secret, const char *name, const struct pki_pair *authority);

/*
 * The caBundles of those webhooks of a configuration that are called by one of our names. Any
 * other webhook in it is somebody else's.
 */
struct ca_bundles {
    const json_t *configuration; /* NULL while there is none */
    const char *const *hosts;
    size_t host_count;
};

/* Copies into `all` what the functions below read of a further configuration. */
void ca_bundles_join(json_t *all, const json_t *configuration);

bool ca_bundles_exist(const struct ca_bundles *bundles);

/* Whether each has this CA. */
bool ca_bundles_contain(const struct ca_bundles *bundles, const struct pki_pair *authority);

/* Whether some has an unexpired CA besides this one. */
bool ca_bundles_contain_other(const struct ca_bundles *bundles, const struct pki_pair *authority,
                              int64_t now);

/* Unix milliseconds after which none has changed; INT64_MAX where that is not recorded. */
int64_t ca_bundles_unchanged_since(const struct ca_bundles *bundles);

/* Adds it to those that lack it, and drops our expired CAs from them. Not for a cached object. */
void ca_bundles_add(const struct ca_bundles *bundles, const struct pki_pair *authority,
                    int64_t now);
