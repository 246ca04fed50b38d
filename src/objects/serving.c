#include <kubefpga/objects/serving.h>

#include <kubefpga/base/text.h>
#include <kubefpga/objects/bitstream_report.h>
#include <kubefpga/objects/condition.h>

bool node_is_down(const json_t *node)
{
    return condition_if(node, "Ready", "False") || condition_if(node, "Ready", "Unknown");
}

enum device_state device_state(const struct device *device, bool node_down)
{
    return node_down ? DEVICE_NODE_DOWN : device->reported_state;
}

bool device_state_serves(enum device_state state)
{
    return state <= DEVICE_MOVING;
}

bool device_state_loads(enum device_state state)
{
    return state <= DEVICE_UNOFFERED;
}

/* The agent offers a card without a port that has gone, unless a pod still has that. */
static bool has_left_its_card(const struct device *port)
{
    return port->reported_state == DEVICE_MISSING && !port->held;
}

static bool go_together(const struct device *a, const struct device *b)
{
    return node_mode_traits(a->node_mode).whole_card && a->node_mode == b->node_mode &&
           text_equal(a->pci_address, b->pci_address) &&
           has_left_its_card(a) == has_left_its_card(b);
}

size_t units_of_node(const struct device *const *ports, size_t count, bool node_down,
                     struct unit *units)
{
    size_t unit_count = 0;

    for (size_t i = 0; i < count; i++) {
        enum device_state state = device_state(ports[i], node_down);
        struct unit *unit = units;

        while (unit < units + unit_count && !go_together(ports[i], unit->port))
            unit++;
        if (unit == units + unit_count)
            units[unit_count++] = (struct unit){ .port = ports[i], .state = state };
        if (state > unit->state) {
            unit->port = ports[i];
            unit->state = state;
        }
        unit->held |= ports[i]->held;
    }
    return unit_count;
}

enum match device_match(const struct device *device, const struct mapping *mapping,
                        bool whole_cards)
{
    const struct mapping_build *build = mapping_find_build(mapping, device->interface_id);

    if (!build)
        return MATCH_NOTHING;
    if (!node_mode_serves(device->node_mode, mapping->mode, whole_cards))
        return MATCH_INTERFACE;
    if (node_mode_traits(device->node_mode).names_function &&
        !text_equal(device->offered_function, build->afu_id))
        return MATCH_MODE;
    return MATCH_ALL;
}

struct wanted_file wanted_file_of(const struct declarations *declared, const char *interface_id,
                                  const char *afu_id)
{
    const struct declaration function = { .interface_id = interface_id, .afu_id = afu_id };
    struct wanted_file file = { 0 };

    TEXT_COPY(file.interface_id, interface_id);
    TEXT_COPY(file.afu_id, afu_id);
    /* A function's first declaration is the one that is delivered. */
    for (size_t i = 0; declared && i < declared->count && !file.declared; i++) {
        const struct declaration *declaration = &declared->items[i];

        file.declared = declaration_same_function(declaration, &function);
        if (file.declared)
            file.report_key = bitstream_report_key(declaration->name, declaration->sha256);
    }
    return file;
}

enum file_state device_file(const struct device *device, const struct wanted_file *file)
{
    if (!file->declared && !device->store_is_known)
        return FILE_UNKNOWN;
    if (!file->declared)
        return device_list_has(device->stored_functions, file->afu_id) ? FILE_PRESENT : FILE_ABSENT;

    const struct bitstream_report *report =
        bitstream_reports_find(device->bitstreams, file->report_key);
    if (report && report->ready)
        return FILE_PRESENT;
    return report && report->failure ? FILE_UNDELIVERED : FILE_AWAITED;
}
