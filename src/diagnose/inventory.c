#include <kubefpga/diagnose/inventory.h>

#include "reading.h"

static const struct pick_field condition_fields[] = {
    { PICK_KEY("type"), .selects = true, .value_prefixes = { "Ready" } },
    { PICK_KEY("status") },
    { 0 },
};
static const struct pick_field node_health[] = {
    { PICK_KEY("conditions"), .type = PICK_LIST, .fields = condition_fields },
    { 0 },
};
static const struct pick_field node_health_fields[] = {
    { PICK_KEY("status"), .type = PICK_OBJECT, .fields = node_health },
    { 0 },
};

static const struct pick_field node_labels[] = { { PICK_KEY("labels"), .type = PICK_ANY }, { 0 } };
static const struct pick_field node_room[] = { { PICK_KEY("allocatable"), .type = PICK_ANY },
                                               { 0 } };
static const struct pick_field node_placement_fields[] = {
    { PICK_KEY("metadata"), .type = PICK_OBJECT, .fields = node_labels },
    { PICK_KEY("spec"), .type = PICK_ANY },
    { PICK_KEY("status"), .type = PICK_OBJECT, .fields = node_room },
    { 0 },
};

static const struct pick_field status_without_reports[] = {
    { PICK_KEY("bitstreams"), .type = PICK_NONE },
    { PICK_KEY("storedFunctions"), .type = PICK_NONE },
    { PICK_OTHER_KEYS, .type = PICK_ANY },
    { 0 },
};
static const struct pick_field device_fields_without_reports[] = {
    { PICK_KEY("spec"), .type = PICK_ANY },
    { PICK_KEY("status"), .type = PICK_OBJECT, .fields = status_without_reports },
    { 0 },
};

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

static void judge_ports(struct inventory *inventory)
{
    struct inventory_port *ports = inventory->ports;
    json_auto_t *nodes = json_object();

    JSON_EACH (node, inventory->nodes.value)
        json_object_set(nodes, OBJECT_NAME(node), node);
    qsort(ports, inventory->count, sizeof *ports, compare_ports);
    for (size_t first = 0, end = 0; first < inventory->count; first = end) {
        const char *node = ports[first].device->node;

        while (end < inventory->count && text_equal(ports[end].device->node, node))
            end++;
        judge_node(ports + first, end - first, json_object_get(nodes, node));
    }
}

static void free_ports(struct inventory *inventory)
{
    while (inventory->count > 0)
        device_free(inventory->ports[--inventory->count].device);
}

/* As each comes, since a report on Bitstreams is large as JSON, and small once it is read. */
static int add_port(json_t *object, void *context, struct error *err)
{
    struct inventory *inventory = context;

    (void)err;
    inventory->ports =
        xreallocarray(inventory->ports, inventory->count + 1, sizeof *inventory->ports);
    inventory->ports[inventory->count++] = (struct inventory_port){
        .device = device_from_json(object),
        .details = device_details_from_json(object),
    };
    json_object_del(JSON_AT(object, "status"), "bitstreams");
    json_array_append(inventory->devices.value, object);
    return 0;
}

static void fetch_ports(struct inventory *inventory, struct kube_client *client, json_t *nodes,
                        const struct kube_target *target)
{
    inventory->ports = xcalloc(1, sizeof *inventory->ports);
    inventory->devices.value = json_array();
    if (seen_visit_each(client, target, "spec.nodeName", nodes, add_port, inventory,
                        &inventory->devices.failure) < 0) {
        free_ports(inventory);
        seen_release(&inventory->devices);
    }
    judge_ports(inventory);
}

void inventory_fetch(struct inventory *inventory, struct kube_client *client, json_t *nodes)
{
    const struct kube_target target = { &kube_nodes, .fields = { node_health_fields } };

    seen_list_each(&inventory->nodes, client, &target, "metadata.name", nodes, node_is_down);
    fetch_ports(
        inventory, client, nodes,
        &(struct kube_target){ &kube_fpga_devices, .fields = { device_fields_without_reports } });
}

void inventory_fetch_in_full(struct inventory *inventory, struct kube_client *client, json_t *nodes,
                             bool may_lag)
{
    const struct kube_target target = { &kube_nodes,
                                        .fields = { node_health_fields, node_placement_fields } };

    seen_list_each(&inventory->nodes, client, &target, "metadata.name", nodes, NULL);
    fetch_ports(inventory, client, nodes,
                &(struct kube_target){ &kube_fpga_devices, .may_lag = may_lag });
}

void inventory_release(struct inventory *inventory)
{
    free_ports(inventory);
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

/* Several mappings may name one function. The holder's own comes first, then one of this mode. */
static const struct preference {
    bool of_namespace;
    bool of_mode;
} preferences[] = { { true, true }, { true, false }, { false, true }, { false, false } };

static char *index_key(const char *function, struct preference preference, const char *namespace,
                       enum node_mode mode)
{
    return xasprintf("%s %s %s", function, preference.of_namespace ? namespace : "*",
                     preference.of_mode ? node_mode_name(mode) : "*");
}

static void add_to_index(json_t *index, const char *function, const json_t *mapping)
{
    enum node_mode mode = node_mode_parse(JSON_TEXT_AT(mapping, "spec", "mode"));

    for (size_t i = 0; i < ARRAY_SIZE(preferences); i++) {
        AUTO_FREE char *key = index_key(function, preferences[i], OBJECT_NAMESPACE(mapping), mode);

        if (!json_object_get(index, key))
            json_object_set(index, key, JSON_AT(mapping, "metadata", "name"));
    }
}

/* By index_key(), the first mapping's name. A function is both IDs, or else a Bitstream's name. */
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

static const char *choose_name(const json_t *index, const char *function,
                               const struct device *device)
{
    for (size_t i = 0; i < ARRAY_SIZE(preferences); i++) {
        AUTO_FREE char *key =
            index_key(function, preferences[i], device->holder.namespace, device->node_mode);
        const char *name = json_string_value(json_object_get(index, key));

        if (name)
            return name;
    }
    return NULL;
}

/* A restarted agent gives no Prepared condition to a running pod, so its lack says nothing. */
static bool holder_waits(const struct device *device)
{
    if (!device->held || device->prepared)
        return false;
    return !device_claim_is_granted(device) || device->unprepared_because[0] ||
           (device->function.afu_id[0] && !device_holds_granted(device));
}

/* What the port still holds is not what a pod that waits will run on, unless it is so named. */
static const char *function_name(const struct inventory_port *port, const json_t *index)
{
    const struct device *device = port->device;
    AUTO_FREE char *key = function_key(device->interface_id, device_function(device));
    const char *granted = device->function.name[0] ? device->function.name : NULL;

    if (holder_waits(device) && !node_mode_traits(device->node_mode).names_function)
        return device_claim_is_granted(device) ? granted : NULL;
    if (granted && device_holds_granted(device))
        return granted;
    return choose_name(index, device->bitstream.name, device) ?: choose_name(index, key, device);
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
