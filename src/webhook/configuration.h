/*
 * How a MutatingWebhookConfiguration has the API server call us. No I/O.
 *
 * A webhook in it whose name begins with "private." is called at a secret path, which the replicas
 * write. The path begins with a digest of the caBundle, which shows when it is due to change.
 */
#pragma once

#include <kubefpga/base/error.h>
#include <kubefpga/base/json.h>

#define CONFIGURATION_OPEN_PATH "/pods"

enum {
    CONFIGURATION_SETTLE_MS = 10000, /* by when every API server has seen a change */
    CONFIGURATION_PATH_SIZE = 128,
};

/* The name that the API server expects in the certificate. The caller frees it. */
char *configuration_host(const json_t *webhook);

bool configuration_is_private(const json_t *webhook);
bool configuration_has_private(const json_t *configuration);

/* Whether it has the form of a secret path, whoever chose it. */
bool configuration_is_secret_path(const char *path);

/* Borrowed. NULL unless the webhook is private and has one. */
const char *configuration_secret_path(const json_t *webhook);

/* Gives a new path to each private webhook that has none for its present caBundle. */
void configuration_renew_paths(json_t *configuration);

/* Fails unless each private webhook can be called: it has a path, and a caBundle if any has. */
int configuration_check_private(const json_t *configuration, struct error *err);
