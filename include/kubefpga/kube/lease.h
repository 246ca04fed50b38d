/* Leader election on a Lease, by the same rules as client-go. Needs get, create and update. */
#pragma once

#include <kubefpga/kube/client.h>

struct kube_lease_options {
    const char *namespace;
    const char *name;
    /* A leader renews every 2/15 of it, and gives up after 2/3 without success. */
    int64_t duration_ms;
    /*
     * A process takes up at once a Lease that an earlier one with the same text has left. So no
     * two may have it at one time, which is true of a pod's UID. NULL: a random one.
     */
    const char *instance;
    /* Triggered when leadership is lost, which is final: the process should exit. */
    struct stop *on_loss;
};

struct kube_lease;

/* Campaigns on a thread of its own, as "<host name>_<instance>". Borrows the texts. */
struct kube_lease *kube_lease_start(struct kube_client *client,
                                    const struct kube_lease_options *options);

/* Sleeps until elected (true) or until `stop` (false). Thread-safe. */
bool kube_lease_wait(struct kube_lease *lease, const struct stop *stop);

/* Whether it led and no longer does. Thread-safe. */
bool kube_lease_lost(struct kube_lease *lease);

/* Releases the Lease, so that another replica takes over at once, and frees. Stop work first. */
void kube_lease_stop(struct kube_lease *lease);
DEFINE_CLEANUP(struct kube_lease *, kube_lease_stop)
