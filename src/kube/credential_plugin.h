/* Exec credential plugins, such as those of EKS, GKE and AKS. */
#pragma once

#include <kubefpga/base/error.h>
#include <kubefpga/base/json.h>

/* Checks a user's `exec` settings without running anything. */
int credential_plugin_check(const json_t *exec, struct error *err);

/* One run of a plugin. Nothing here waits for it. */
struct credential_plugin;

/* `exec` must outlive the run. An unattended one gets no terminal. NULL on failure. */
struct credential_plugin *credential_plugin_start(const json_t *exec, const json_t *cluster,
                                                  bool unattended, struct error *err);

/*
 * Once the plugin has ended well, sets *status to that of its ExecCredential, which the caller
 * owns. *expires_us is then wall time, and INT64_MAX where the plugin gives none.
 */
int credential_plugin_poll(struct credential_plugin *plugin, json_t **status, int64_t *expires_us,
                           struct error *err);

/* Kills a plugin that still runs, and an unattended one's children with it. Takes NULL. */
void credential_plugin_free(struct credential_plugin *plugin);
