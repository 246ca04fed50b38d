/* Which resources the API server has. Every authenticated user may ask. Thread-safe. */
#pragma once

#include <kubefpga/kube/client.h>

/* The APIResourceList of "group/version", which the caller owns, or NULL as for kube_get(). */
json_t *kube_discover(struct kube_client *client, const char *api_version,
                      const struct kube_limits *limits, struct error *err);

/* Both `list` and `subresource` may be NULL. */
bool kube_discovery_has(const json_t *list, const char *plural, const char *subresource);
