#include "allocate.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>

#include <ctype.h>

int allocate_check_request(const struct agent *agent, const struct kubelet_request *request,
                           struct error *err)
{
    if (request->count == 0 || request->count > DEVICE_MAX_PER_CLAIM)
        return error_set(err, "a container can have 1 to %d FPGA devices of one kind, not %zu",
                         DEVICE_MAX_PER_CLAIM, request->count);
    for (size_t i = 0; i < request->count; i++) {
        const struct port *port = ports_find(agent->ports, request->ids[i]);

        if (!port)
            return error_set(err,
                             "FPGA device %s is not one of kubefpga's on this node; create the "
                             "pod again",
                             request->ids[i]);
        if (!port_matters(port) || !text_equal(port->record.resource, request->resource) ||
            port_representative(agent->ports, port) != port)
            return error_set(err, "FPGA device %s is no longer offered as %s; create the pod again",
                             request->ids[i], request->resource);
    }
    return 0;
}

bool allocate_covers(const struct agent *agent, const struct kubelet_request *request,
                     const struct port *port)
{
    return port_matters(port) &&
           kubelet_request_has(request, port_representative(agent->ports, port)->seen.id);
}

/* A variable for each port, since kubelet keeps only one value where two resources set one. */
static char *variable_name(const char *id)
{
    char *name = xasprintf("KUBEFPGA_DEVICE_%s", id);

    for (char *letter = name; *letter; letter++) {
        if (!isalnum((unsigned char)*letter))
            *letter = '_';
    }
    return name;
}

static void add_port(struct kubelet_allocation *allocation, const struct fpga_port *port,
                     bool manage_card)
{
    struct fpga_access access = fpga_describe_access(port, manage_card);
    const struct fpga_binding *mount = &access.read_only_mount;
    AUTO_FREE char *variable = variable_name(port->id);

    kubelet_allocation_add_variable(allocation, variable, access.nodes[0].container_path);
    for (size_t i = 0; i < access.node_count; i++)
        kubelet_allocation_add_node(allocation, access.nodes[i].host_path,
                                    access.nodes[i].container_path);
    if (mount->host_path[0])
        kubelet_allocation_add_read_only_mount(allocation, mount->host_path, mount->container_path);
}

int allocate_devices(void *context, const struct kubelet_request *request,
                     struct kubelet_allocation *allocation, struct error *err)
{
    struct agent *agent = context;

    LOCK_SCOPE(&agent->lock);
    if (allocate_check_request(agent, request, err) < 0) {
        log_warning("refused an allocation", LOG_ERROR(err));
        return -1;
    }

    for (struct port *port = agent->ports; port; port = port->next) {
        if (!allocate_covers(agent, request, port))
            continue;
        port->record.hold = hold_after_allocate(port->record.hold, clock_monotonic_ms());
        port->touched_ns = clock_monotonic_ns();
        port_node_names(&port->seen, port->record.mode, port->record.allocated_nodes,
                        sizeof port->record.allocated_nodes);
        add_port(allocation, &port->seen,
                 port_is_in_mode(port, MODE_REGIONDEVEL) &&
                     port_representative(agent->ports, port) == port);
        log_debug("allocated port", LOG_TEXT("device", port->seen.id));
    }
    agent_commit(agent);
    agent_wake(agent);
    return 0;
}
