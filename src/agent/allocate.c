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

/* Returns the node's path in the container. The agent's root is not the host's. */
static char *add_node(struct kubelet_allocation *allocation, enum fpga_driver driver,
                      const char *name)
{
    char *path = xasprintf("/dev/%s", name);

    kubelet_allocation_add_node(allocation, driver == FPGA_DRIVER_EMULATED ? "/dev/null" : path,
                                path);
    return path;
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

static void add_port(struct kubelet_allocation *allocation, const struct fpga_port *port)
{
    AUTO_FREE char *node = add_node(allocation, port->driver, port->name);
    AUTO_FREE char *variable = variable_name(port->id);

    kubelet_allocation_add_variable(allocation, variable, node);
    if (port->driver == FPGA_DRIVER_EMULATED) {
        AUTO_FREE char *attributes = xasprintf("/run/kubefpga/ports/%s", port->name);

        kubelet_allocation_add_read_only_mount(allocation, port->sysfs_path, attributes);
    }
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
        add_port(allocation, &port->seen);
        if (port_is_in_mode(port, MODE_REGIONDEVEL) && port->seen.fme.name[0] &&
            port_representative(agent->ports, port) == port)
            free(add_node(allocation, port->seen.driver, port->seen.fme.name));
        log_debug("allocated port", LOG_TEXT("device", port->seen.id));
    }
    agent_commit(agent);
    agent_wake(agent);
    return 0;
}
