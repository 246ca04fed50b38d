/* Docker's credential helpers, which keep a login in a keychain or get one from a cloud. */
#pragma once

#include <kubefpga/base/error.h>
#include <kubefpga/base/json.h>

/*
 * Runs docker-credential-NAME, and waits for it. Returns what it prints, which the caller owns,
 * or NULL. Where it merely has no login for the server, `err` stays as it is.
 */
json_t *credential_helper_get(const char *name, const char *server, struct error *err);
