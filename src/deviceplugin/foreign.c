/* A vendor's own device plugin, and the pods that it has served, may be using any of its cards. */
#include "plugin.h"

#include <kubefpga/base/text.h>
#include <kubefpga/kubelet/processes.h>
#include <kubefpga/kubelet/rivals.h>
#include <kubefpga/mapping/resource.h>

#include <stdio.h>

static bool is_alveo(const struct port *port)
{
    return port->seen.driver && text_equal(fpga_driver_vendor(port->seen.driver), "amd");
}

/* Its pod covers the times when it starts or restarts, and its socket a plugin that has no pod. */
static char *find_plugin(const struct deviceplugin *plugin, bool is_amds)
{
    const char *directory = plugin->options.device_plugin_directory;
    struct owner pod;

    if (pods_find_plugin(plugin->pods, is_amds ? PLUGIN_OF_AMD : PLUGIN_OF_INTEL, &pod))
        return xasprintf("pod %s/%s", pod.namespace, pod.pod);

    AUTO_FREE char *socket = is_amds ? kubelet_find_listener(directory, "*-fpga.sock")
                                     : kubelet_find_rival(directory, RESOURCE_PREFIX);
    return socket ? xasprintf("socket %s", socket) : NULL;
}

struct foreign_plugins foreign_find_plugins(const struct deviceplugin *plugin,
                                            const struct port_table *table)
{
    size_t alveos = 0;

    PORTS_EACH (port, table)
        alveos += is_alveo(port);
    return (struct foreign_plugins){
        .intel = alveos < table->count ? find_plugin(plugin, false) : NULL,
        .amd = alveos > 0 ? find_plugin(plugin, true) : NULL,
    };
}

void foreign_plugins_release(struct foreign_plugins *plugins)
{
    free(plugins->intel);
    free(plugins->amd);
}

/* Intel's IDs do not say which card is meant, but its resources say which kind. */
static bool may_be_intel_card(const struct kubelet_assignment *item, const struct port_table *table,
                              const struct port *port)
{
    struct resource_ids ids;

    return !port_find(table, item->device_id) && resource_parse(item->resource, &ids) &&
           text_equal(ids.interface_id, port->seen.interface_id);
}

/*
 * AMD's ID is the card's PCI address, whatever the resource has been named. With VirtualDev a
 * number follows, and then the pod has all of the node's cards.
 */
static bool may_be_alveo(const struct kubelet_assignment *item, const struct port_table *table,
                         const struct port *port)
{
    PORTS_EACH (other, table) {
        const char *address = other->seen.pci_address;

        if (is_alveo(other) && address[0] && text_starts_with(item->device_id, address) &&
            (other == port || item->device_id[strlen(address)] == '-'))
            return true;
    }
    return false;
}

static const struct kubelet_assignment *find_foreign_pod(struct pods *pods,
                                                         const struct kubelet_assignments *given,
                                                         struct survey *survey,
                                                         const struct port *port)
{
    for (size_t i = 0; i < given->count; i++) {
        const struct kubelet_assignment *item = &given->items[i];

        if (!(is_alveo(port) ? may_be_alveo : may_be_intel_card)(item, survey->table, port))
            continue;
        map_put(&survey->pod_uids, item->pod_uid, NULL);
        if (pods_state(pods, item->pod_uid) != POD_ENDED ||
            (port->offer == OFFER_WITHHELD &&
             kubelet_pod_has_processes(KUBELET_CGROUP_ROOT, item->pod_uid)))
            return item;
    }
    return NULL;
}

void foreign_check(struct pods *pods, const struct kubelet_view *view,
                   const struct foreign_plugins *plugins, struct survey *survey,
                   const struct port *port)
{
    struct holder_report *report = &survey->reports[port - survey->table->ports];
    bool is_amds = is_alveo(port);
    const char *other_plugin = is_amds ? plugins->amd : plugins->intel;
    const struct kubelet_assignment *foreign =
        find_foreign_pod(pods, is_amds ? &view->others_listed : &view->listed, survey, port)
            ?: find_foreign_pod(pods, is_amds ? &view->others_checkpointed : &view->checkpointed,
                                survey, port);

    if (other_plugin) {
        snprintf(report->withheld_because, sizeof report->withheld_because,
                 "%s (%s) offers this node's cards too; the port is "
                 "offered once that plugin and its pods have left the node",
                 is_amds ? DEVICE_AMDS_PLUGIN : "Intel's FPGA device plugin", other_plugin);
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
