/* What the controller's threads share. Each part is thread-safe. */
#pragma once

#include <kubefpga/controller/controller.h>
#include <kubefpga/kube/informer.h>
#include <kubefpga/kube/queue.h>
#include <kubefpga/objects/device.h>
#include <kubefpga/objects/mapping_watch.h>

/* They are apart so that no container waits behind a label. All but the last hold node names. */
enum controller_queue {
    QUEUE_GRANTS,
    QUEUE_LABELS,
    QUEUE_FENCES,
    QUEUE_POOLS,
    QUEUE_COUNT,
};

struct controller {
    const struct controller_options *options;
    struct kube_client *client;
    struct kube_limits limits; /* of every request */

    struct catalog *catalog;
    struct mapping_watch *mappings;
    struct fleet *fleet;
    struct kube_informer *pods;
    struct kube_informer *nodes;
    struct kube_informer *pools;
    struct bitstreams *bitstreams;
    struct kube_queue *queues[QUEUE_COUNT];
};

/* Queues all that depends on a Node or its devices. The context is the controller. */
void controller_node_changed(const char *node, void *context);
void controller_pools_changed(const struct controller *controller);

/* Takes over `spec`, a merge patch. It fails with a conflict unless the device is as cached. */
int controller_patch_spec(const struct controller *controller, const struct device *device,
                          json_t *spec, struct error *err);
