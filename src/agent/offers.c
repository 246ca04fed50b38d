#include "offers.h"

#include "move.h"
#include "pods.h"
#include "reports.h"

#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/mapping/resource.h>
#include <kubefpga/objects/labels.h>

static bool is_for_interface(const char *resource, const char *interface_id)
{
    struct resource_ids ids;

    return resource_parse(resource, &ids) && text_equal(ids.interface_id, interface_id);
}

/* A device that kubelet has given out under another plugin's ID may be any of our ports. */
static const struct kubelet_assignment *find_foreign(struct agent *agent, const struct port *port,
                                                     const struct kubelet_assignments *given)
{
    for (size_t i = 0; i < given->count; i++) {
        const struct kubelet_assignment *item = &given->items[i];

        if (!ports_find(agent->ports, item->device_id) &&
            is_for_interface(item->resource, port->seen.interface_id) &&
            pods_state(agent->pods, item->pod_uid) != POD_ENDED)
            return item;
    }
    return NULL;
}

static bool withhold(struct agent *agent, struct port *port, const struct kubelet_view *view)
{
    const struct kubelet_assignment *foreign =
        find_foreign(agent, port, &view->listed) ?: find_foreign(agent, port, &view->checkpointed);

    if (!foreign) {
        port->withheld = port->withheld && !view->list_answered;
        return port->withheld;
    }

    AUTO_FREE char *pod = foreign->pod[0] ? xasprintf("%s/%s", foreign->namespace, foreign->pod)
                                          : xasprintf("with UID %s", foreign->pod_uid);
    port->offered = verdict_make(
        false, "ForeignDevices",
        "pod %s has %s as device %s from another device plugin, which may be this card; the port "
        "is offered once no such pod is left on the node",
        pod, foreign->resource, foreign->device_id);
    if (!port->withheld)
        report_withheld(agent, port);
    port->withheld = true;
    return true;
}

static void rename_port(struct port *port, const char *mode)
{
    struct port_record *record = &port->record;

    move_withdraw(port);
    port_resource_in_mode(&port->seen, mode, record->resource, sizeof record->resource);
    TEXT_COPY(record->mode, mode);
    log_info("offering port", LOG_TEXT("device", port->seen.id), LOG_TEXT("mode", mode),
             LOG_TEXT("resource", record->resource));
}

static bool needs_new_name(const struct port *port, const char *mode)
{
    char resource[sizeof port->record.resource];

    if (!port_is_in_mode(port, mode))
        return true;
    if (port->preparing)
        return false;
    /* A faulty port's IDs mean nothing, so it stays where it was, as unhealthy. */
    if (port->record.resource[0] && !port_health(port).good)
        return false;
    return port_resource_in_mode(&port->seen, mode, resource, sizeof resource) &&
           !text_equal(resource, port->record.resource);
}

/* A card is handed out whole or by the port, so its ports enter and leave regiondevel together. */
static bool moves_with(const struct agent *agent, const struct port *port, const struct port *other)
{
    bool whole_card =
        text_equal(agent->mode, MODE_REGIONDEVEL) || port_is_in_mode(port, MODE_REGIONDEVEL);

    return other == port || (whole_card && port_shares_card(port, other));
}

/* Allocate takes the same lock and checks the name, so no port is given out under its old one. */
static bool try_rename(struct agent *agent, struct port *port)
{
    for (const struct port *other = agent->ports; other; other = other->next) {
        const char *why_not = moves_with(agent, port, other) ? port_obstacle(other) : NULL;

        if (why_not) {
            port->offered =
                verdict_make(false, "InUse", "it takes its name for mode %s once it is idle; %s %s",
                             agent->mode, why_not, other->seen.id);
            return false;
        }
    }

    bool permitted = true;
    for (struct port *other = agent->ports; other; other = other->next) {
        if (moves_with(agent, port, other))
            permitted &= move_permitted(agent, other, true);
    }
    if (!permitted) {
        port->offered = verdict_make(
            false, "Moving", "it takes its name for mode %s once no pod is on its way to it",
            agent->mode);
        return false;
    }

    for (struct port *other = agent->ports; other; other = other->next) {
        if (other != port && moves_with(agent, port, other))
            rename_port(other, agent->mode);
    }
    rename_port(port, agent->mode);
    return true;
}

void offers_update(struct agent *agent, const struct kubelet_view *view)
{
    for (struct port *port = agent->ports; port; port = port->next) {
        if (withhold(agent, port, view) || !agent->mode[0])
            continue;
        if (needs_new_name(port, agent->mode) && !try_rename(agent, port))
            continue;
        if (port->record.resource[0])
            port->offered = (struct verdict){ .good = true, .reason = "Offered" };
        else if (port->preparing)
            port->offered = verdict_make(false, "Moving", "it is being loaded for a pool");
        else
            port->offered = verdict_make(false, "NoIdentity",
                                         "the port does not show the IDs that would name it");
    }
}

void offers_adopt(const struct agent *agent, struct port *port, const char *resource)
{
    struct resource_ids ids;
    const char *mode = agent->mode;

    /* The name does not tell the two region modes apart, so that waits for the node's. */
    if (resource_parse(resource, &ids) && ids.afu_id[0])
        mode = MODE_AF;
    else if (text_equal(mode, MODE_AF))
        mode = MODE_REGION;
    if (!mode[0])
        return;
    TEXT_COPY(port->record.resource, resource);
    TEXT_COPY(port->record.mode, mode);
}

static bool is_what_its_name_says(const struct port *port)
{
    char resource[sizeof port->record.resource];

    return port_resource_in_mode(&port->seen, port->record.mode, resource, sizeof resource) &&
           text_equal(resource, port->record.resource);
}

static bool is_usable(const struct agent *agent, const struct port *device)
{
    for (const struct port *port = device; port; port = port->next) {
        if (port_matters(port) && port_representative(agent->ports, port) == device &&
            !(port_health(port).good && is_what_its_name_says(port)))
            return false;
    }
    return true;
}

static bool is_listed(const struct agent *agent, const struct port *port)
{
    bool available = port->present && !port->withheld;

    return port->record.resource[0] && (available || port->record.hold.held) &&
           port_representative(agent->ports, port) == port;
}

bool offers_counts(const struct agent *agent, const struct port *port)
{
    return is_listed(agent, port) && is_usable(agent, port);
}

void offers_send(struct agent *agent)
{
    AUTO_FREE struct kubelet_device *devices = NULL;
    size_t count = 0;

    if (!agent->plugins || !agent->surveyed)
        return;
    for (const struct port *port = agent->ports; port; port = port->next) {
        if (!is_listed(agent, port))
            continue;
        devices = xreallocarray(devices, count + 1, sizeof *devices);
        devices[count++] = (struct kubelet_device){
            .resource = port->record.resource,
            .id = port->seen.id,
            .healthy = is_usable(agent, port),
            .numa_node = port->seen.numa_node,
        };
    }
    kubelet_plugins_offer(agent->plugins, devices, count);
}
