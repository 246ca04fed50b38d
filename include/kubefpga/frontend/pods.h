/* The pods of this node, as far as the API server has told us. Thread-safe. */
#pragma once

#include <kubefpga/kube/informer.h>
#include <kubefpga/mapping/demand.h>
#include <kubefpga/port/port.h>

enum pod_state {
    POD_UNKNOWN, /* the API server has not told us */
    POD_LIVE,
    POD_ENDED, /* terminal or gone */
};

enum {
    POD_MAX_CLAIMS = 64
};

#define PLUGIN_OF_INTEL "intel"
#define PLUGIN_OF_AMD "amd"

struct pod {
    struct owner identity;
    bool terminal;
    bool is_being_deleted;
    bool awaits_init_container;
    bool asks_for_fpga;
    const char *plugin;            /* NULL, or which vendor's device plugin it is */
    struct pod_demand *unadmitted; /* until kubelet has admitted a pod that asks for an FPGA */
    char created_at[40];
    char near[64]; /* its annotation */
    char **claims; /* the names of its ResourceClaims, of any driver, as far as they have names */
    size_t claim_count;
    bool lacks_claim_names;  /* Kubernetes has yet to make some from their templates */
    bool has_unknown_claims; /* it has too many, or cannot be read */
};

/* Both pure. */
bool pod_has_claims(const struct pod *pod);
bool pod_names_claim(const struct pod *pod, const char *namespace, const char *name);

struct pods;

/* `changed` is called, on another thread, when a pod that has to do with FPGAs comes or ends. */
struct pods *pods_start(struct kube_client *client, const char *node, void (*changed)(void *),
                        void *context);
void pods_stop(struct pods *pods);

/* Whether the first list has come. */
bool pods_are_known(struct pods *pods);

enum pod_state pods_state(struct pods *pods, const char *uid);

/* The `struct pod` of that UID, if there is one; for NULL, all of them. */
struct kube_items pods_find(struct pods *pods, const char *uid);

/*
 * A UID that the watch has never shown may be of a pod that is gone, or of one so new that only
 * kubelet has heard of it. This asks the API server which, and blocks meanwhile.
 */
void pods_settle(struct pods *pods, const char *uid);

/* Fills in the names from the UID, if the cache has them. */
bool pods_name_owner(struct pods *pods, struct owner *owner);

/* Fills in the UID from the names. It asks the API server, since a name may have been reused. */
int pods_fetch_uid(struct pods *pods, struct owner *owner, struct error *err);

/* Whether any pod may still have to run a plain init container that asks for an FPGA. */
bool pods_await_init_container(struct pods *pods);

/* Whether that vendor's FPGA device plugin has a pod here that has not ended, and which. */
bool pods_find_plugin(struct pods *pods, const char *plugin, struct owner *found);

/* Each `struct pod` that asks for an FPGA, and that kubelet has yet to take or turn away. */
struct kube_items pods_unadmitted(struct pods *pods);
