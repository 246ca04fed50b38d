/* What the controller's threads share. Each part is thread-safe. */
#pragma once

#include <kubefpga/kube/informer.h>
#include <kubefpga/kube/queue.h>
#include <kubefpga/objects/mapping_watch.h>

struct controller {
    struct kube_client *client;
    struct kube_limits limits; /* of every request */

    struct catalog *catalog;
    struct mapping_watch *mappings;
    struct fleet *fleet;
    struct kube_informer *pods;
    struct kube_informer *nodes;

    /* Both hold node names. They are apart so that no container waits behind a label. */
    struct kube_queue *grant_queue;
    struct kube_queue *label_queue;
};
