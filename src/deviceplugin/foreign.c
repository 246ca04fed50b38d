/* Another device plugin, and the pods that it has served, may be using any of our cards. */
#include "plugin.h"

#include <kubefpga/base/text.h>
#include <kubefpga/kubelet/processes.h>
#include <kubefpga/kubelet/rivals.h>
#include <kubefpga/mapping/resource.h>

#include <stdio.h>

/* Its pod covers the times when it starts or restarts, and its socket a plugin that has no pod. */
char *foreign_find_plugin(const struct deviceplugin *plugin)
{
    struct owner pod;

    if (pods_find_intel_plugin(plugin->pods, &pod))
        return xasprintf("pod %s/%s", pod.namespace, pod.pod);

    AUTO_FREE char *socket =
        kubelet_find_rival(plugin->options.device_plugin_directory, RESOURCE_PREFIX);
    return socket ? xasprintf("socket %s", socket) : NULL;
}

static const struct kubelet_assignment *find_foreign_pod(struct pods *pods,
                                                         const struct kubelet_assignments *given,
                                                         const struct port_table *table,
                                                         const struct port *port)
{
    for (size_t i = 0; i < given->count; i++) {
        const struct kubelet_assignment *item = &given->items[i];
        struct resource_ids ids;

        if (port_find(table, item->device_id) || !resource_parse(item->resource, &ids) ||
            !text_equal(ids.interface_id, port->seen.interface_id))
            continue;
        if (pods_state(pods, item->pod_uid) != POD_ENDED ||
            (port->offer == OFFER_WITHHELD &&
             kubelet_pod_has_processes(KUBELET_CGROUP_ROOT, item->pod_uid)))
            return item;
    }
    return NULL;
}

void foreign_check(struct pods *pods, const struct kubelet_view *view, const char *other_plugin,
                   const struct port_table *table, const struct port *port,
                   struct holder_report *report)
{
    const struct kubelet_assignment *foreign =
        find_foreign_pod(pods, &view->listed, table, port)
            ?: find_foreign_pod(pods, &view->checkpointed, table, port);

    if (other_plugin) {
        snprintf(report->withheld_because, sizeof report->withheld_because,
                 "Intel's FPGA device plugin (%s) offers this node's cards too; the port is "
                 "offered once that plugin and its pods have left the node",
                 other_plugin);
    } else if (foreign) {
        AUTO_FREE char *pod = foreign->pod[0] ? xasprintf("%s/%s", foreign->namespace, foreign->pod)
                                              : xasprintf("with UID %s", foreign->pod_uid);

        snprintf(report->withheld_because, sizeof report->withheld_because,
                 "pod %s has %s as device %s from another device plugin, which may be this card; "
                 "the port is offered once no such pod is left on the node",
                 pod, foreign->resource, foreign->device_id);
    } else if (port->offer == OFFER_WITHHELD && !view->list_answered) {
        TEXT_COPY(report->withheld_because, port->offered.message);
    }
}
