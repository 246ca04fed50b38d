/* Whether AMD's device plugin has left the nodes whose cards the agent has. */
#include "check_steps.h"

static bool runs_amds_image(const json_t *pod)
{
    JSON_EACH (container, JSON_AT(pod, "spec", "containers")) {
        if (strstr(JSON_TEXT_AT(container, "image"), "xilinx"))
            return !reading_pod_has_ended(pod);
    }
    return false;
}

static bool is_our_node(const struct check_snapshot *snapshot, const char *node)
{
    JSON_EACH (pod, snapshot->install.pods.value) {
        if (text_equal(install_component_of(pod), "agent") &&
            text_equal(JSON_TEXT_AT(pod, "spec", "nodeName"), node))
            return true;
    }
    return inventory_of_node(&snapshot->inventory, node).count > 0;
}

/* The agent also finds one that has other labels, another image or no pod. */
static void list_nodes_with_plugin(const struct check_snapshot *snapshot, struct listing *nodes)
{
    JSON_EACH (pod, snapshot->plugin_pods.value) {
        const char *node = JSON_TEXT_AT(pod, "spec", "nodeName");

        if (node[0] && runs_amds_image(pod) && is_our_node(snapshot, node))
            listing_add(nodes, "%s", node);
    }
    INVENTORY_EACH (port, &snapshot->inventory) {
        if (port->details.trouble && text_starts_with(port->details.trouble, DEVICE_AMDS_PLUGIN))
            listing_add(nodes, "%s", port->device->node);
    }
}

static bool has_alveo(const struct check_snapshot *snapshot)
{
    INVENTORY_EACH (port, &snapshot->inventory) {
        if (text_equal(JSON_TEXT_AT(port->details.status, "vendor"), "amd"))
            return true;
    }
    return false;
}

/* It says nothing in a cluster that has neither. */
void check_amd(const struct checking *work)
{
    AUTO_LISTING struct listing nodes = { 0 };

    list_nodes_with_plugin(work->snapshot, &nodes);
    if (listing_count(&nodes) > 0) {
        report_add(work->report, FINDING_WARNING,
                   DEVICE_AMDS_PLUGIN " still runs on %s, so the agent withholds the Alveo cards "
                                      "there",
                   listing_text(&nodes));
        report_fix(work->report,
                   "%sdelete its DaemonSet, or keep it from those nodes with a nodeSelector",
                   check_webhook_serves_shells(work->snapshot)
                       ? ""
                       : "set amd.pluginNames=true for the pods that use its names; then ");
    } else if (has_alveo(work->snapshot) &&
               reading_was_read(work->report, &work->snapshot->plugin_pods, "pods")) {
        report_add(work->report, FINDING_OK, DEVICE_AMDS_PLUGIN " runs on no node of ours");
    }
}
