#include "devices.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/dra.h>

enum {
    MAX_SLICE_DEVICES = 128 /* Kubernetes' limit */
};

static void set_text(json_t *attributes, const char *name, const char *text)
{
    json_object_set_new(attributes, name, json_pack("{s:o}", "string", json_string_lossy(text)));
}

static void set_number(json_t *attributes, const char *name, int number)
{
    json_object_set_new(attributes, name, json_pack("{s:i}", "int", number));
}

static json_t *describe(const struct port_table *table, const struct port *port)
{
    const struct fpga_port *seen = &port->seen;
    const char *function = port_function(port);
    const struct shell shell = shell_of_card(seen->shell.name, seen->shell.timestamp);
    json_t *attributes = json_object();
    int card_ports = 0;

    CARD_EACH (other, table, port)
        card_ports += other->present || other->holder != HOLDER_FREE;
    set_text(attributes, DRA_ATTRIBUTE_VENDOR, fpga_driver_vendor(seen->driver));
    set_text(attributes, DRA_ATTRIBUTE_MODEL, seen->model);
    set_text(attributes, DRA_ATTRIBUTE_INTERFACE, seen->interface_id);
    set_text(attributes, DRA_ATTRIBUTE_FUNCTION,
             device_function_is_blank(function) ? "" : function);
    set_text(attributes, DRA_ATTRIBUTE_USED_BY,
             table->reload_between_namespaces ? port->contents.tenant : "");
    set_text(attributes, DRA_ATTRIBUTE_RESERVED_FOR,
             port->memory.is_reserved ? port->memory.use.namespace : "");
    set_text(attributes, DRA_ATTRIBUTE_CARD, seen->card.id[0] ? seen->card.id : seen->id);
    set_number(attributes, DRA_ATTRIBUTE_CARD_PORTS, card_ports);
    if (shell.text[0])
        set_text(attributes, DRA_ATTRIBUTE_SHELL, shell.text);
    if (seen->numa_node >= 0)
        set_number(attributes, DRA_ATTRIBUTE_NUMA_NODE, seen->numa_node);
    if (seen->pcie_root[0])
        set_text(attributes, DRA_ATTRIBUTE_PCIE_ROOT, seen->pcie_root);
    return json_pack("{s:s, s:o}", "name", dra_device_name(seen->id).text, "attributes",
                     attributes);
}

/* What is lost when a pod takes the port for another function, from least to most. */
enum cost {
    COST_NO_FURTHER_CARD, /* only the namespace that its card is reserved for can take it */
    COST_NOTHING,
    COST_FUNCTION,
    COST_POOL_MEMBER,
    COST_ONLY_COPY, /* loaded by hand, so perhaps there is no file to load it from again */
    COST_WAIT,      /* the scheduler may think it free while its last pod still runs */
};

static enum cost cost_of_taking(const struct port *port)
{
    if (port->holder != HOLDER_FREE)
        return COST_WAIT;
    if (port->memory.is_reserved && port->memory.use.namespace[0])
        return COST_NO_FURTHER_CARD;
    if (port->pool.function.afu_id[0])
        return COST_POOL_MEMBER;
    if (device_function_is_blank(port_function(port)) || port->contents.state == CONTENTS_UNKNOWN)
        return COST_NOTHING;
    return port->contents.state == CONTENTS_FOUND ? COST_ONLY_COPY : COST_FUNCTION;
}

/* A card is reserved only when its first pod starts, so pods that come together had better part. */
static int rank_on_card(const struct port *port)
{
    return port->seen.memory == FPGA_MEMORY_NONE ? 0 : port->seen.number;
}

/* Among the ports that suit a request, the scheduler takes the first. */
static int compare_ports(const void *left, const void *right)
{
    const struct port *a = *(const struct port *const *)left;
    const struct port *b = *(const struct port *const *)right;

    if (cost_of_taking(a) != cost_of_taking(b))
        return cost_of_taking(a) < cost_of_taking(b) ? -1 : 1;
    if (a->holder == HOLDER_FREE && a->last_held_ms != b->last_held_ms)
        return a->last_held_ms < b->last_held_ms ? -1 : 1;
    if (rank_on_card(a) != rank_on_card(b))
        return rank_on_card(a) < rank_on_card(b) ? -1 : 1;
    return strcmp(a->seen.id, b->seen.id);
}

static bool may_be_allocated(const struct port_table *table, const struct port *port)
{
    return port_is_listed(table, port) && port_is_usable(table, port) &&
           port->offer != OFFER_WITHHELD && !port->lacks_allocation &&
           !port_is_under_whole_card(table, port);
}

json_t *devices_describe(const struct port_table *table)
{
    AUTO_FREE const struct port **listed = xcalloc(table->count + 1, sizeof(struct port *));
    bool is_needed = false;
    size_t count = 0;

    PORTS_EACH (port, table) {
        if (!node_mode_traits(port->mode).by_claims)
            continue;
        is_needed = true;
        if (may_be_allocated(table, port))
            listed[count++] = port;
    }
    if (!is_needed)
        return NULL;

    json_t *devices = json_array();
    qsort(listed, count, sizeof(struct port *), compare_ports);
    for (size_t i = 0; i < count && i < MAX_SLICE_DEVICES; i++)
        json_array_append_new(devices, describe(table, listed[i]));
    return devices;
}

const struct port *devices_find_port(const struct port_table *table, const char *name)
{
    PORTS_EACH (port, table) {
        if (text_equal(dra_device_name(port->seen.id).text, name))
            return port;
    }
    return NULL;
}

static bool is_being_made_ready(const struct port *port)
{
    if (port->holder == HOLDER_FREE)
        return port->job.state == JOB_CHECKING || port->job.state == JOB_LOADING;
    return port->holder != HOLDER_READY && port->holder != HOLDER_FAILED &&
           port->holder != HOLDER_REFUSED;
}

/* The next device from *index on whose port is not being made ready, or NULL. */
static const json_t *next_settled(const struct port_table *table, const json_t *devices,
                                  size_t *index)
{
    while (*index < json_array_size(devices)) {
        const json_t *device = json_array_get(devices, (*index)++);
        const struct port *port = devices_find_port(table, JSON_TEXT_AT(device, "name"));

        if (!port || !is_being_made_ready(port))
            return device;
    }
    return NULL;
}

bool devices_change_can_wait(const struct port_table *table, const json_t *shown,
                             const json_t *fresh)
{
    size_t in_shown = 0, in_fresh = 0;

    if (!shown || !fresh || json_array_size(shown) != json_array_size(fresh))
        return false;
    for (size_t i = 0; i < json_array_size(shown); i++) {
        if (!json_find_named(fresh, JSON_TEXT_AT(json_array_get(shown, i), "name")))
            return false;
    }
    for (const json_t *device; (device = next_settled(table, shown, &in_shown));) {
        if (!json_equal(device, next_settled(table, fresh, &in_fresh)))
            return false;
    }
    return true;
}
