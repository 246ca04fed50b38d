#include <kubefpga/diagnose/inventory.h>

#include "reading.h"

static int compare_ports(const void *left, const void *right)
{
    const struct device *a = ((const struct inventory_port *)left)->device;
    const struct device *b = ((const struct inventory_port *)right)->device;

    return strcmp(a->node, b->node) ?: strcmp(a->id, b->id) ?: strcmp(a->name, b->name);
}

static void judge_node(struct inventory_port *ports, size_t count, const json_t *node)
{
    AUTO_FREE const struct device **devices = xcalloc(count, sizeof(void *));
    AUTO_FREE struct unit *units = xcalloc(count, sizeof *units);
    bool down = node_is_down(node);

    for (size_t i = 0; i < count; i++)
        devices[i] = ports[i].device;
    size_t unit_count = units_of_node(devices, count, down, units);

    for (struct inventory_port *port = ports; port < ports + count; port++) {
        port->node = node;
        port->reporter = device_reporter(port->device, devices, count);
        port->state = device_state(port->device, down);
        for (size_t i = 0; i < unit_count; i++) {
            if (units[i].port == port->device)
                port->unit = units[i];
        }
    }
}

static void read_ports(struct inventory *inventory)
{
    struct inventory_port *ports =
        xcalloc(json_array_size(inventory->devices.value), sizeof *ports);
    json_auto_t *nodes = json_object();
    size_t count = 0;

    JSON_EACH (node, inventory->nodes.value)
        json_object_set(nodes, OBJECT_NAME(node), node);
    JSON_EACH (object, inventory->devices.value) {
        ports[count].device = device_from_json(object);
        ports[count++].details = device_details_from_json(object);
    }
    qsort(ports, count, sizeof *ports, compare_ports);
    for (size_t first = 0, end = 0; first < count; first = end) {
        const char *node = ports[first].device->node;

        while (end < count && text_equal(ports[end].device->node, node))
            end++;
        judge_node(ports + first, end - first, json_object_get(nodes, node));
    }
    inventory->ports = ports;
    inventory->count = count;
}

void inventory_fetch(struct inventory *inventory, struct kube_client *client, const char *node,
                     bool (*keep_node)(const json_t *node))
{
    AUTO_FREE char *on_node = node[0] ? xasprintf("spec.nodeName=%s", node) : NULL;
    AUTO_FREE char *named = node[0] ? xasprintf("metadata.name=%s", node) : NULL;
    const struct kube_target devices = { &kube_fpga_devices, .field_selector = on_node };
    const struct kube_target nodes = { &kube_nodes, .field_selector = named };

    seen_list(&inventory->devices, client, &devices);
    seen_list_some(&inventory->nodes, client, &nodes, keep_node);
    read_ports(inventory);
}

void inventory_release(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->count; i++)
        device_free(inventory->ports[i].device);
    free(inventory->ports);
    seen_release(&inventory->devices);
    seen_release(&inventory->nodes);
}

json_t *inventory_find_node(const struct inventory *inventory, const char *name)
{
    JSON_EACH (node, inventory->nodes.value) {
        if (text_equal(OBJECT_NAME(node), name))
            return node;
    }
    return NULL;
}

struct inventory inventory_of_node(const struct inventory *inventory, const char *node)
{
    struct inventory part = *inventory;

    if (!node[0])
        return part;
    part.count = 0;
    for (size_t i = 0; i < inventory->count; i++) {
        if (text_equal(inventory->ports[i].device->node, node) && part.count++ == 0)
            part.ports = &inventory->ports[i];
    }
    return part;
}

static char *function_key(const char *interface_id, const char *afu_id)
{
    return xasprintf("%s/%s", interface_id, afu_id);
}

static void add_to_index(json_t *index, const char *key, json_t *mapping)
{
    if (!json_object_get(index, key))
        json_object_set_new(index, key, json_array());
    json_array_append(json_object_get(index, key), mapping);
}

/* The array of the mappings that have both IDs; and by a Bitstream's name, of those that list it.
 */
static json_t *index_functions(const json_t *mappings)
{
    json_t *index = json_object();

    JSON_EACH (mapping, mappings) {
        AUTO_FREE char *key = function_key(JSON_TEXT_AT(mapping, "spec", "interfaceId"),
                                           JSON_TEXT_AT(mapping, "spec", "afuId"));

        if (JSON_AT(mapping, "spec", "afuId"))
            add_to_index(index, key, mapping);
        JSON_EACH (name, JSON_AT(mapping, "spec", "bitstreams"))
            add_to_index(index, json_text_or_empty(name), mapping);
    }
    return index;
}

/* Several mappings may name one function. The holder's own comes first, then one of this mode. */
static const char *choose_name(const json_t *candidates, const struct inventory_port *port)
{
    const char *name = NULL;
    int best = -1;

    JSON_EACH (mapping, candidates) {
        bool of_holder = text_equal(OBJECT_NAMESPACE(mapping), port->device->holder.namespace);
        bool of_mode =
            node_mode_parse(JSON_TEXT_AT(mapping, "spec", "mode")) == port->device->node_mode;
        int rank = 2 * of_holder + of_mode;

        if (rank > best) {
            best = rank;
            name = OBJECT_NAME(mapping);
        }
    }
    return name;
}

/* A restarted agent gives no Prepared condition to a running pod, so its lack says nothing. */
static bool holder_waits(const struct device *device)
{
    if (!device->held || device->prepared)
        return false;
    return !device_claim_is_granted(device) || device->unprepared_because[0] ||
           (device->function.afu_id[0] &&
            !text_equal(device->function.afu_id, device_function(device)));
}

/* What the port still holds is not what a pod that waits will run on, unless it is so named. */
static const char *function_name(const struct inventory_port *port, const json_t *index)
{
    const struct device *device = port->device;
    AUTO_FREE char *key = function_key(device->interface_id, device_function(device));
    const char *granted = device->function.name[0] ? device->function.name : NULL;

    if (holder_waits(device) && !node_mode_traits(device->node_mode).names_function)
        return device_claim_is_granted(device) ? granted : NULL;
    if (granted && text_equal(device->function.afu_id, device_function(device)))
        return granted;
    return choose_name(
        json_object_get(index, device->bitstream.name) ?: json_object_get(index, key), port);
}

static const char *reason_of(const struct inventory_port *port, bool agent_down)
{
    const struct device *device = port->device;

    if (port->state == DEVICE_NODE_DOWN)
        return "its node is not ready";
    if (device->failed_holder_because[0])
        return device->failed_holder_because;
    if (port->details.trouble)
        return port->details.trouble;
    if (agent_down)
        return "its agent is not ready";
    return device->unprepared_because[0] ? device->unprepared_because : NULL;
}

static json_t *describe_port(const struct inventory_port *port, const json_t *index,
                             bool agent_down)
{
    static const char *const copied[] = {
        "id",     "pciAddress",  "driver",       "mode",       "interfaceId", "afuId",
        "holder", "reservedFor", "programCount", "powerWatts", "throttled",   "temperatureCelsius",
    };
    const struct device_details *details = &port->details;
    bool offered = details->offered && port->state != DEVICE_NODE_DOWN && !agent_down;
    json_t *row = json_pack("{s:s, s:s, s:b, s:b, s:b, s:s*, s:s*}", "name", port->device->name,
                            "node", port->device->node, "emulated", details->emulated, "healthy",
                            port->state < DEVICE_UNHEALTHY, "offered", offered, "reason",
                            reason_of(port, agent_down), "function", function_name(port, index));

    for (size_t i = 0; i < ARRAY_SIZE(copied); i++)
        json_object_set(row, copied[i], JSON_AT(details->status, copied[i]));
    if (port->device->bitstream.name[0])
        json_object_set_new(row, "bitstream", json_string(port->device->bitstream.name));
    if (port->device->bitstream.sha256[0])
        json_object_set_new(row, "sha256", json_string(port->device->bitstream.sha256));
    if (port->device->cordoned || port->device->reported_state == DEVICE_CORDONED)
        json_object_set_new(row, "cordoned", json_true());
    if (port->device->failed_holder_because[0])
        json_object_set_new(row, "holderFailed", json_true());
    if (port->device->held)
        json_object_set_new(row, "waiting", json_boolean(holder_waits(port->device)));
    return row;
}

json_t *inventory_describe(const struct inventory *inventory, const json_t *mappings,
                           const struct install *install)
{
    json_auto_t *index = index_functions(mappings);
    json_auto_t *ready_agents = reading_ready_agents(install);
    json_t *rows = json_array();

    INVENTORY_EACH (port, inventory) {
        bool agent_down = ready_agents && !json_object_get(ready_agents, port->device->node);
        json_t *row = describe_port(port, index, agent_down);

        if (inventory->nodes.value)
            json_object_set_new(row, "nodeDown", json_boolean(port->state == DEVICE_NODE_DOWN));
        if (ready_agents)
            json_object_set_new(row, "agentDown", json_boolean(agent_down));
        json_array_append_new(rows, row);
    }
    return rows;
}
