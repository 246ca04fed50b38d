/* Keeps each node's labels as label_plan.c wants them. */
#include "jobs.h"
#include "label_plan.h"

/* Turns the wanted labels into a merge patch of the node's. */
static void keep_differences(const struct node *node, json_t *labels)
{
    json_auto_t *present = node_own_labels(node);
    const char *key;
    const json_t *value;

    json_object_foreach (present, key, value) {
        const json_t *wanted = json_object_get(labels, key);

        if (!wanted)
            json_object_set_new(labels, key, json_null());
        else if (json_equal(wanted, value))
            json_object_del(labels, key);
    }
}

int node_labels_reconcile(const char *name, void *context, struct error *err)
{
    const struct controller *controller = context;
    const struct kube_target target = { &kube_nodes, .name = name, .metadata_only = true };
    AUTO_FLEET_VIEW struct fleet_view view = fleet_view(controller->fleet, name);
    const struct fleet_node *node = &view.nodes[0];
    AUTO_SURVEY struct survey survey = fleet_survey(controller->fleet);
    json_auto_t *labels = label_plan(node, &survey, controller->options->warm_placement);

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
