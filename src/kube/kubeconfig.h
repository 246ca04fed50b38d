/* Kubeconfig files, merged as kubectl merges them. Reads no file itself. */
#pragma once

#include <kubefpga/base/error.h>
#include <kubefpga/base/json.h>
#include <kubefpga/kube/config.h>

/* Start from `{ 0 }`. */
struct kubeconfig {
    char *current_context;
    /* Each maps a name to its settings, whose types are checked and whose paths are absolute. */
    json_t *clusters;
    json_t *users;
    json_t *contexts;
};

/* Adds a file, which is in the absolute `directory`. The first file to define a name wins. */
int kubeconfig_merge(struct kubeconfig *merged, const char *name, const char *directory,
                     const char *bytes, size_t length, struct error *err);

/* Borrowed from the kubeconfig. Each is NULL where nothing names it and flags stand in for it. */
struct kubeconfig_choice {
    const json_t *context;
    const json_t *cluster;
    const json_t *user;
    const char *user_name;
};

/* Follows --context, --cluster and --user. */
int kubeconfig_choose(const struct kubeconfig *merged, const struct kube_flags *flags,
                      struct kubeconfig_choice *choice, struct error *err);

/* The text under a key; NULL where it is absent or empty. */
const char *kubeconfig_text(const json_t *settings, const char *key);

/* The decoded base64 under a key, which the caller frees; NULL where it is absent or empty. */
char *kubeconfig_data(const json_t *settings, const char *key);

void kubeconfig_release(struct kubeconfig *merged);
#define AUTO_KUBECONFIG __attribute__((cleanup(kubeconfig_release)))
