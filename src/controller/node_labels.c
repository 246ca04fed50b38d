#include "node_labels.h"

#include "fleet.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>

/* A cached node is just the value of its label. */
static void *compact_node(json_t *object, void *context)
{
    (void)context;
    return xstrdup(JSON_TEXT_AT(object, "metadata", "labels", LABEL_NODE_MODE));
}

static void on_change(const char *node, const void *before, const void *after, void *context)
{
    const struct controller *controller = context;

    if (after && !text_equal(before, after))
        kube_queue_add(controller->label_queue, node);
}

struct kube_informer *node_labels_watch(struct controller *controller)
{
    const struct kube_informer_options options = {
        .target = { &kube_nodes, .metadata_only = true },
        .compact = compact_node,
        .free_item = free,
        .changed = on_change,
        .context = controller,
    };

    return kube_informer_start(controller->client, &options);
}

/* "" while a change of mode is under way, since a pod could then get a device of either. */
static const char *common_mode(const struct node_devices *devices)
{
    const char *mode = "";

    for (size_t i = 0; i < devices->count; i++) {
        const char *own = devices->items[i]->mode;

        if (own[0] && mode[0] && !text_equal(own, mode))
            return "";
        if (own[0])
            mode = own;
    }
    return mode;
}

int node_labels_reconcile(const char *node, void *context, struct error *err)
{
    const struct controller *controller = context;
    const struct kube_target target = { &kube_nodes, .name = node, .metadata_only = true };
    AUTO(kube_cached_release)
    struct kube_cached *label = kube_informer_get(controller->nodes, node);
    AUTO_NODE_DEVICES struct node_devices devices = fleet_node_devices(controller->fleet, node);
    const char *mode = common_mode(&devices);

    if (!label || text_equal(label->item, mode))
        return 0;

    json_auto_t *patch =
        json_pack("{s:{s:{s:s?}}}", "metadata", "labels", LABEL_NODE_MODE, mode[0] ? mode : NULL);
    json_auto_t *written =
        kube_merge_patch(controller->client, &target, patch, &controller->limits, err);
    return written || err->code == KUBE_NOT_FOUND ? 0 : -1;
}
