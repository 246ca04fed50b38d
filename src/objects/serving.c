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

const struct mapping_build *device_build_of(const struct device *device,
                                            const struct mapping *mapping)
{
    if (mapping->kind != MAPPING_SHELL)
        return mapping_find_build(mapping, device->interface_id);
    return text_equal(device->shell, shell_of_mapping(mapping->name).text) ? mapping->builds : NULL;
}

enum match device_match(const struct device *device, const struct mapping *mapping,
                        bool whole_cards)
{
    const struct mapping_build *build = device_build_of(device, mapping);

    if (!build)
        return MATCH_NOTHING;
    if (!node_mode_serves(device->node_mode, mapping->mode, whole_cards))
        return MATCH_INTERFACE;
    if (node_mode_traits(device->node_mode).names_function &&
        !text_equal(device->offered_function, build->afu_id))
        return MATCH_MODE;
    if (node_mode_traits(device->node_mode).by_claims && mapping->mode == MAPPING_MODE_AF &&
        !text_equal(device_function(device), build->afu_id))
        return MATCH_MODE;
    return MATCH_ALL;
}

static struct wanted_file find_file(const struct declarations *declared, const char *interface_id,
                                    const char *afu_id, const char *name)
{
    const struct declaration *source =
        declared ? rollout_source(declared, interface_id, afu_id, name) : NULL;
    struct wanted_file file = { .declared = source || name[0], .is_named = name[0] };

    TEXT_COPY(file.interface_id, interface_id);
    TEXT_COPY(file.afu_id, source && name[0] ? source->afu_id : afu_id);
    if (!source)
        return file;

    const struct rollout rollout = rollout_of(source, name[0] ? NULL : afu_id);
    for (size_t i = rollout.state == ROLLOUT_REJECTED; i < rollout.count; i++)
        file.report_keys[file.build_count++] =
            bitstream_report_key(source->name, rollout.builds[i].sha256);
    return file;
}

struct wanted_file wanted_file_of(const struct declarations *declared, const char *interface_id,
                                  const char *afu_id)
{
    return find_file(declared, interface_id, afu_id, "");
}

struct wanted_file wanted_file_named(const struct declarations *declared, const char *interface_id,
                                     const char *name)
{
    return find_file(declared, interface_id, "", name);
}

bool wanted_file_equal(const struct wanted_file *a, const struct wanted_file *b)
{
    return a->declared == b->declared && a->build_count == b->build_count &&
           memcmp(a->report_keys, b->report_keys, sizeof a->report_keys) == 0;
}

const struct device *device_reporter(const struct device *device, const struct device *const *ports,
                                     size_t count)
{
    for (size_t i = 0; i < count && !device->bitstreams; i++) {
        if (ports[i]->bitstreams && text_equal(ports[i]->interface_id, device->interface_id))
            return ports[i];
    }
    return device;
}

enum file_state device_file(const struct device *reporter, const struct wanted_file *file)
{
    enum file_state state = FILE_UNDELIVERED;

    if (!file->is_named && device_list_has(reporter->stored_functions, file->afu_id))
        return FILE_PRESENT;
    if (!file->declared)
        return reporter->store_is_known ? FILE_ABSENT : FILE_UNKNOWN;
    for (size_t i = 0; i < file->build_count; i++) {
        const struct bitstream_report *report =
            bitstream_reports_find(reporter->bitstreams, file->report_keys[i]);

        if (report && report->ready)
            return FILE_PRESENT;
        if (!report || !report->failure)
            state = FILE_AWAITED;
    }
    return state;
}

const char *device_file_problem(const struct device *reporter, const struct wanted_file *file)
{
    if (file->build_count == 0)
        return "its Bitstream's build has made a card fail; declare another";
    return bitstream_reports_find(reporter->bitstreams, file->report_keys[0])->failure->message;
}
