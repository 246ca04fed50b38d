/* kubefpga's own daemons, as the chart installs them. */
#pragma once

#include <kubefpga/diagnose/snapshot.h>

#define INSTALL_WEBHOOK_NAME "pods.kubefpga.io"

/* How the API server's messages name any of our entries, whose names all end alike. */
#define INSTALL_WEBHOOK_QUOTED ".kubefpga.io\""
#define INSTALL_WEBHOOK_DENIED INSTALL_WEBHOOK_QUOTED " denied"

/* In the answer of the entry that is called only if the private one could not be. */
#define INSTALL_PRIVATE_CALL_FAILED "private call"

/* In the denial by the chart's policy, of a pod that no call has translated. */
#define INSTALL_POLICY_DENIED "was not translated: kubefpga"

extern const struct kube_resource kube_deployments;
extern const struct kube_resource kube_daemon_sets;

/* Each is of the whole cluster. Start from `{ 0 }`. */
struct install {
    struct seen deployments; /* the webhook and the controller */
    struct seen daemon_sets; /* the agent */
    struct seen pods;        /* of all three, and of `helm test` */
};

void install_fetch(struct install *install, struct kube_client *client);

/* The same, with the pods of only these nodes, as for seen_list_each() and kube_target. */
void install_fetch_on(struct install *install, struct kube_client *client, json_t *nodes,
                      bool may_lag);
void install_release(struct install *install);
#define AUTO_INSTALL __attribute__((cleanup(install_release)))

/* The rest is pure. */

/* "webhook", "controller", "agent" or "check"; "" for an object that is not our chart's. */
const char *install_component_of(const json_t *object);

/* The first of the objects that belongs to the component. Borrowed, or NULL. */
json_t *install_find(const struct seen *objects, const char *component);

/* Whether an entry of a webhook configuration is one of ours. */
bool install_is_our_entry(const json_t *webhook);

/* The entry of this name in a webhook configuration. Borrowed, or NULL. */
json_t *install_find_webhook(const json_t *configuration, const char *name);
