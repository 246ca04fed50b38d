/* Lays kubectl's flags over a kubeconfig's settings, which may be NULL. Pure. */
#pragma once

#include <kubefpga/base/json.h>
#include <kubefpga/kube/config.h>

/* Both return new settings, which the caller owns. */
json_t *overrides_cluster(const json_t *cluster, const struct kube_flags *flags);
json_t *overrides_user(const json_t *user, const struct kube_flags *flags);

/* The name of a flag that gives a credential, or NULL if none does. */
const char *overrides_credential_flag(const struct kube_flags *flags);

/* As in kubectl, an empty value is as none. */
static inline const char *unless_empty(const char *text)
{
    return text && text[0] ? text : NULL;
}
