#include "node_labels.h"

#include "fleet.h"
#include "nodes.h"

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/warm.h>
#include <kubefpga/objects/labels.h>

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

static bool is_warm(const struct device *device)
{
    const char *function = device_function(device);
    bool is_blank = function[strspn(function, "0")] == '\0';

    return text_equal(device->mode, MODE_REGION) && device->healthy && !device->withheld &&
           !device->held && !is_blank;
}

static json_t *wanted_labels(const struct node_devices *devices, bool warm_placement)
{
    const char *mode = common_mode(devices);
    json_t *labels = json_object();

    if (mode[0])
        json_object_set_new(labels, LABEL_NODE_MODE, json_string(mode));
    for (size_t i = 0; warm_placement && i < devices->count; i++) {
        const struct device *device = devices->items[i];

        if (is_warm(device))
            json_object_set_new(labels,
                                warm_label(device->interface_id, device_function(device)).text,
                                json_string("true"));
    }
    return labels;
}

/* Turns the wanted labels into a merge patch of the node's. */
static void keep_differences(const struct node *node, json_t *labels)
{
    for (const char *key = node_next_label(node, NULL); key; key = node_next_label(node, key)) {
        const json_t *wanted = json_object_get(labels, key);

        if (!wanted && (text_equal(key, LABEL_NODE_MODE) || warm_is_label(key)))
            json_object_set_new(labels, key, json_null());
        else if (wanted && text_equal(json_string_value(wanted), node_label(node, key)))
            json_object_del(labels, key);
    }
}

int node_labels_reconcile(const char *name, void *context, struct error *err)
{
    const struct controller *controller = context;
    const struct kube_target target = { &kube_nodes, .name = name, .metadata_only = true };
    AUTO(kube_cached_release) struct kube_cached *node = kube_informer_get(controller->nodes, name);
    AUTO_NODE_DEVICES struct node_devices devices = fleet_node_devices(controller->fleet, name);
    json_auto_t *labels = wanted_labels(&devices, controller->options->warm_placement);

    if (!node)
        return 0;
    keep_differences(node->item, labels);
    if (json_object_size(labels) == 0)
        return 0;

    json_auto_t *patch = json_pack("{s:{s:O}}", "metadata", "labels", labels);
    json_auto_t *written =
        kube_merge_patch(controller->client, &target, patch, &controller->limits, err);
    return written || err->code == KUBE_NOT_FOUND ? 0 : -1;
}
