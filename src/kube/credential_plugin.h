/* Exec credential plugins, such as those of EKS, GKE and AKS. */
#pragma once

#include <kubefpga/base/error.h>
#include <kubefpga/base/json.h>

/* Checks a user's `exec` settings without running anything. */
int credential_plugin_check(const json_t *exec, struct error *err);

/*
 * Runs the plugin for a kubeconfig's cluster. Returns the status of its ExecCredential, which the
 * caller owns, or NULL. *expires_us is wall time, and INT64_MAX where the plugin gives none.
 */
json_t *credential_plugin_run(const json_t *exec, const json_t *cluster, int64_t *expires_us,
                              struct error *err);
