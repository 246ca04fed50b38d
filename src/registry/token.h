/* Trades a login, or none, for a bearer token, at the server that a registry's challenge names. */
#pragma once

#include "headers.h"

#include <kubefpga/registry/repository.h>

/*
 * Gives the value of an Authorization header, which the caller frees. Returns 1 for that, 0 where
 * the server refuses the login, which may be NULL, or else -1.
 */
int token_get(const struct repository *repository, const struct challenge *challenge,
              const struct login *login, char **authorization, struct error *err);
