#include "state.h"

#include "bitstreams.h"

enum {
    /* Pools are planned over the whole fleet at once, so changes are gathered for a moment. */
    POOL_BATCH_MS = 200
};

void controller_node_changed(const char *node, void *context)
{
    const struct controller *controller = context;

    kube_queue_add(controller->queues[QUEUE_GRANTS], node);
    kube_queue_add(controller->queues[QUEUE_LABELS], node);
    kube_queue_add(controller->queues[QUEUE_FENCES], node);
    controller_pools_changed(controller);
    bitstreams_notify(controller->bitstreams);
}

void controller_pools_changed(const struct controller *controller)
{
    kube_queue_add_after(controller->queues[QUEUE_POOLS], "all", POOL_BATCH_MS);
}

int controller_patch_spec(const struct controller *controller, const struct device *device,
                          json_t *spec, struct error *err)
{
    const struct kube_target target = { &kube_fpga_devices, .name = device->name };
    json_auto_t *patch = json_pack("{s:{s:s}, s:o}", "metadata", "resourceVersion",
                                   device->resource_version, "spec", spec);
    json_auto_t *written =
        kube_merge_patch(controller->client, &target, patch, &controller->limits, err);

    return written ? 0 : -1;
}
