/* Keeps the labels that say in which mode a node is, and which functions its idle ports hold. */
#include "fleet.h"
#include "jobs.h"

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/resource.h>
#include <kubefpga/objects/labels.h>
#include <kubefpga/objects/serving.h>

/* None while a change of mode is under way, since a pod could then get a device of either. */
static enum node_mode common_mode(const struct fleet_node *node)
{
    enum node_mode mode = NODE_MODE_NONE;

    for (size_t i = 0; i < node->count; i++) {
        enum node_mode own = node->devices[i]->node_mode;

        if (own == NODE_MODE_NONE)
            continue;
        if (mode != NODE_MODE_NONE && own != mode)
            return NODE_MODE_NONE;
        mode = own;
    }
    return mode;
}

/* A node that is down keeps its labels: it gets no pod anyway, and a zone may fail at once. */
static bool is_warm(const struct device *device)
{
    return node_mode_traits(device->node_mode).warm_labels &&
           device_state_serves(device->reported_state) && !device->held &&
           !device_function_is_blank(device_function(device));
}

static json_t *wanted_labels(const struct fleet_node *node, bool warm_placement)
{
    enum node_mode mode = common_mode(node);
    json_t *labels = json_object();

    if (mode != NODE_MODE_NONE)
        json_object_set_new(labels, LABEL_NODE_MODE, json_string(node_mode_name(mode)));
    for (size_t i = 0; warm_placement && i < node->count; i++) {
        const struct device *device = node->devices[i];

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

        if (!wanted && label_is_ours(key))
            json_object_set_new(labels, key, json_null());
        else if (wanted && text_equal(json_string_value(wanted), node_label(node, key)))
            json_object_del(labels, key);
    }
}

int node_labels_reconcile(const char *name, void *context, struct error *err)
{
    const struct controller *controller = context;
    const struct kube_target target = { &kube_nodes, .name = name, .metadata_only = true };
    AUTO_FLEET_VIEW struct fleet_view view = fleet_view(controller->fleet, name);
    const struct fleet_node *node = &view.nodes[0];
    json_auto_t *labels = wanted_labels(node, controller->options->warm_placement);

    if (!node->node)
        return 0;
    keep_differences(node->node, labels);
    if (json_object_size(labels) == 0)
        return 0;

    json_auto_t *patch = json_pack("{s:{s:O}}", "metadata", "labels", labels);
    json_auto_t *written =
        kube_merge_patch(controller->client, &target, patch, &controller->limits, err);
    return written || err->code == KUBE_NOT_FOUND ? 0 : -1;
}
