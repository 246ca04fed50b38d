#include "port.h"

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/resource.h>
#include <kubefpga/objects/labels.h>

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

struct port *ports_find(struct port *ports, const char *id)
{
    while (ports && !text_equal(ports->seen.id, id))
        ports = ports->next;
    return ports;
}

struct port *ports_ensure(struct port **ports, const char *node, const char *id)
{
    struct port **link = ports;

    while (*link && strcmp((*link)->seen.id, id) < 0)
        link = &(*link)->next;
    if (*link && text_equal((*link)->seen.id, id))
        return *link;

    struct port *port = xcalloc(1, sizeof *port);
    TEXT_COPY(port->seen.id, id);
    port->seen.numa_node = -1;
    port->object_name = device_object_name(node, id);
    port->next = *link;
    *link = port;
    return port;
}

void ports_free(struct port *ports)
{
    while (ports) {
        struct port *next = ports->next;

        free(ports->object_name);
        free(ports);
        ports = next;
    }
}

bool port_shares_card(const struct port *port, const struct port *other)
{
    const char *card = port->seen.card.id;

    return port == other || (card[0] && text_equal(card, other->seen.card.id));
}

bool port_is_in_mode(const struct port *port, const char *mode)
{
    return text_equal(port->record.mode, mode);
}

bool port_matters(const struct port *port)
{
    return port->present || port->record.hold.held;
}

const struct port *port_representative(const struct port *ports, const struct port *port)
{
    for (const struct port *first = ports; first != port; first = first->next) {
        if (port_matters(first) && port_shares_card(port, first) &&
            port_is_in_mode(first, MODE_REGIONDEVEL))
            return first;
    }
    return port;
}

bool port_resource_in_mode(const struct fpga_port *port, const char *mode, char *resource,
                           size_t size)
{
    bool names_function = text_equal(mode, MODE_AF);

    if (!port->interface_id[0] || (names_function && !port->afu_id[0]))
        return false;
    struct resource_name name = names_function ? resource_af_name(port->interface_id, port->afu_id)
                                               : resource_region_name(port->interface_id);
    return text_copy(resource, size, name.text);
}

void port_node_names(const struct fpga_port *port, const char *mode, char *names, size_t size)
{
    if (text_equal(mode, MODE_REGIONDEVEL))
        snprintf(names, size, "%s and %s", port->name, port->card.name);
    else
        text_copy(names, size, port->name);
}

struct verdict port_health(const struct port *port)
{
    if (!port->present)
        return verdict_make(false, "Missing",
                            "the port is not in sysfs; if its card was removed for good, delete "
                            "this FpgaDevice");
    if (port->record.fault.message[0])
        return verdict_make(false, "LoadFailed", "%s", port->record.fault.message);
    if (!port->seen.healthy && !(port->seen.busy && port->preparing))
        return verdict_make(false, "Faulty", "%s", port->seen.reason);
    if (port->stuck)
        return verdict_make(false, "Faulty",
                            "the port has been disabled for over a minute, as after a failed load; "
                            "reset the card by unbinding and binding PCI function %s",
                            port->seen.card.id);
    return (struct verdict){ .good = true, .reason = "Working" };
}

const char *port_obstacle(const struct port *port)
{
    struct error err = { 0 };

    if (port->record.hold.held)
        return "a pod holds";
    if (port->preparing)
        return "the agent is loading";
    if (!port->record.resource[0] || !port->present)
        return NULL;

    AUTO(fpga_release) struct fpga_hold *hold = fpga_hold(&port->seen, &err);
    return !hold && err.code == EBUSY ? "a process has open" : NULL;
}

void port_clear_claim(struct port *port)
{
    port->record.claim = (struct claim){ 0 };
    port->record.grant = (struct grant){ 0 };
    port->refusal[0] = '\0';
    port->prepared = (struct verdict){ 0 };
}

struct verdict verdict_make(bool good, const char *reason, const char *format, ...)
{
    struct verdict verdict = { .good = good, .reason = reason };
    va_list args;

    va_start(args, format);
    vsnprintf(verdict.message, sizeof verdict.message, format, args);
    va_end(args);
    return verdict;
}
