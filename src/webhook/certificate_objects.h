/* Where the CA lies in its Secret and in the webhook configuration. Pure. */
#pragma once

#include <kubefpga/base/json.h>
#include <kubefpga/pki/pki.h>

/* Whether the Secret has either part of a CA, valid or not. */
bool ca_secret_is_filled(const json_t *secret);

/* The caller frees the result, which is NULL on failure. */
struct pki_pair *ca_secret_read(const json_t *secret, struct error *err);

/* A copy of `secret`, or for NULL a new Secret called `name`, that holds this CA. */
json_t *ca_secret_with(const json_t *secret, const char *name, const struct pki_pair *authority);

/* Whether the caBundle of each of the configuration's webhooks has this CA. */
bool ca_bundles_contain(const json_t *configuration, const struct pki_pair *authority);

/* Whether some caBundle has an unexpired CA besides this one. */
bool ca_bundles_contain_other(const json_t *configuration, const struct pki_pair *authority,
                              int64_t now);

/* Unix milliseconds after which no caBundle has changed; INT64_MAX where that is not recorded. */
int64_t ca_bundles_unchanged_since(const json_t *configuration);

/* Adds it to those that lack it, and drops from them what has expired. */
void ca_bundles_add(json_t *configuration, const struct pki_pair *authority, int64_t now);
