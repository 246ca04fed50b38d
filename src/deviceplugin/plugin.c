/* Kubelet's calls: Allocate reserves ports, and PreStartContainer claims and prepares them. */
#include "plugin.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/broker/reports.h>
#include <kubefpga/frontend/handover.h>

enum {
    /* Kubelet gives up at 30 s with a text of its own; just before that, ours says more. */
    ANSWER_WITHIN_MS = 28000,
    LAST_POD_POLL_MS = 200,
};

static void add_port(struct kubelet_allocation *allocation, const struct handover *handover)
{
    const struct fpga_binding *nodes = handover->nodes;
    const struct fpga_binding *mounts = handover->read_only_mounts;

    kubelet_allocation_add_variable(allocation, handover->variable, nodes[0].container_path);
    for (size_t i = 0; i < handover->node_count; i++)
        kubelet_allocation_add_node(allocation, nodes[i].host_path, nodes[i].container_path);
    for (size_t i = 0; i < handover->mount_count; i++)
        kubelet_allocation_add_read_only_mount(allocation, mounts[i].host_path,
                                               mounts[i].container_path);
}

static int allocate(void *context, const struct kubelet_request *devices,
                    struct kubelet_allocation *allocation, struct error *err)
{
    struct deviceplugin *plugin = context;
    struct broker *broker = plugin->node->broker;
    const struct port_request request = { devices->resource, devices->ids, devices->count };

    if (preference_check_allocation(plugin, &request, err) < 0 ||
        broker_reserve(broker, &request, devices->caller, err) < 0) {
        log_warning("refused an allocation", LOG_ERROR(err));
        return reason_prefix(err->code, err);
    }

    AUTO_PORT_TABLE struct port_table table = broker_copy_table(broker);
    PORTS_EACH (port, &table) {
        bool stands_for_card =
            node_mode_traits(port->mode).whole_card && port_representative(&table, port) == port;

        if (!port_is_requested(&table, port, &request))
            continue;

        const struct handover handover =
            handover_describe(plugin->node, &port->seen, stands_for_card);
        add_port(allocation, &handover);
        log_debug("allocated port", LOG_TEXT("device", port->seen.id));
    }
    return 0;
}

static int check_last_pod_ended(struct broker *broker, const struct port_request *request,
                                const struct claim *claim, struct error *err)
{
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(broker);

    PORTS_EACH (port, &table) {
        if (port_is_requested(&table, port, request) && holder_outstays(port, claim->owner.uid))
            return port_blame_last_pod(port, err);
    }
    return 0;
}

/* That pod need not have the port open now to be able to open it later. */
static int await_last_pod(const struct node *node, const struct port_request *request,
                          const struct claim *claim, const struct caller *caller,
                          int64_t deadline_ms, struct error *err)
{
    for (bool first = true; check_last_pod_ended(node->broker, request, claim, err) < 0;
         first = false) {
        if (first)
            handover_report_wait(node, &claim->owner, err);
        if (stop_wait(node->stop, LAST_POD_POLL_MS) || !caller_is_waiting(caller) ||
            clock_monotonic_ms() >= deadline_ms)
            return -1;
    }
    return 0;
}

static int describe_ports(const struct deviceplugin *plugin, const struct port_request *request,
                          const struct claim *claim, struct error *err)
{
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(plugin->node->broker);

    PORTS_EACH (port, &table) {
        if (port_is_requested(&table, port, request) && port->present &&
            text_equal(port->claim.owner.uid, claim->owner.uid) &&
            handover_write_files(plugin->node, port, err) < 0)
            return -1;
    }
    return 0;
}

/* An error's code is an `enum reason`. */
static int prepare(const struct deviceplugin *plugin, const struct kubelet_request *devices,
                   struct claim *claim, struct error *err)
{
    const struct node *node = plugin->node;
    const struct port_request request = { devices->resource, devices->ids, devices->count };
    int64_t deadline_ms = clock_monotonic_ms() + ANSWER_WITHIN_MS;
    uint64_t since = broker_version(node->broker);

    if (claimant_find(plugin, devices, claim, err) < 0) {
        err->code = REASON_CONTAINER_UNKNOWN;
        return -1;
    }
    if (await_last_pod(node, &request, claim, devices->caller, deadline_ms, err) < 0 ||
        broker_prepare(node->broker, &request, claim, since, devices->caller, deadline_ms, err) < 0)
        return -1;
    return describe_ports(plugin, &request, claim, err);
}

static int pre_start(void *context, const struct kubelet_request *devices, struct error *err)
{
    const struct deviceplugin *plugin = context;
    int64_t began_ns = clock_monotonic_ns();
    struct claim claim = { 0 };

    kube_client_hurry(plugin->node->client);
    int result = prepare(plugin, devices, &claim, err);
    kube_client_relax(plugin->node->client);

    report_start(&claim, clock_monotonic_ns() - began_ns, result < 0 ? err : NULL);
    return result < 0 ? reason_prefix(err->code, err) : 0;
}

static void on_registration(void *context)
{
    const struct node *node = ((const struct deviceplugin *)context)->node;

    node->survey_now(node->context);
}

struct deviceplugin *deviceplugin_start(const struct node *node, struct pods *pods,
                                        const struct deviceplugin_options *options,
                                        struct error *err)
{
    AUTO_FREE struct deviceplugin *plugin = xcalloc(1, sizeof *plugin);
    const struct kubelet_handlers handlers = {
        .prefer = preference_choose,
        .allocate = allocate,
        .pre_start = pre_start,
        .registration_changed = on_registration,
        .context = plugin,
    };

    plugin->node = node;
    plugin->pods = pods;
    pthread_mutex_init(&plugin->lock, NULL);
    plugin->options = *options;
    plugin->plugins =
        kubelet_plugins_start(options->device_plugin_directory, "kubefpga", &handlers, err);
    if (!plugin->plugins)
        return NULL;
    return STEAL(plugin);
}

void deviceplugin_stop(struct deviceplugin *plugin)
{
    kubelet_plugins_stop(plugin->plugins);
    free(plugin);
}

void deviceplugin_offer(struct deviceplugin *plugin, const struct port_table *table)
{
    AUTO_FREE struct kubelet_device *devices = xcalloc(table->count, sizeof *devices);
    size_t count = 0;

    PORTS_EACH (port, table) {
        if (port_is_listed(table, port) && !node_mode_traits(port->mode).by_claims)
            devices[count++] = (struct kubelet_device){
                .resource = port->resource,
                .id = port->seen.id,
                .healthy = port_is_usable(table, port),
                .numa_node = port->seen.numa_node,
            };
    }
    kubelet_plugins_offer(plugin->plugins, devices, count);
    plugin->has_offered = true;
}

int deviceplugin_check(struct deviceplugin *plugin, struct error *why_not)
{
    if (!plugin->has_offered)
        return error_set(why_not, "looking for cards");
    return kubelet_plugins_check(plugin->plugins, why_not);
}
