#include "slots.h"

#include <kubefpga/base/map.h>

#include <string.h>

struct function_key {
    char text[RESOURCE_INTERFACE_ID_SIZE + RESOURCE_AFU_ID_SIZE];
};

/* Made for every mapping of the cluster in each pass, for which snprintf() is too slow. */
static struct function_key function_key(const char *interface_id, const char *afu_id)
{
    struct function_key key = { "" };
    char *end =
        mempcpy(key.text, interface_id, strnlen(interface_id, RESOURCE_INTERFACE_ID_SIZE - 1));

    *end++ = ' ';
    memcpy(end, afu_id, strnlen(afu_id, RESOURCE_AFU_ID_SIZE - 1));
    return key;
}

static void add_function(struct map *mapped, struct function_key key, enum mapping_mode mode)
{
    unsigned *modes = map_get(mapped, key.text);

    if (!modes) {
        modes = xcalloc(1, sizeof *modes);
        map_put(mapped, key.text, modes);
    }
    *modes |= POOL_MODE(mode);
}

/* `mapped` is a map from each function to the modes in which any namespace maps it. */
static void add_mapped(const struct catalog_view *view, void *mapped)
{
    for (size_t i = 0; i < view->count; i++) {
        const struct mapping *mapping = view->mappings[i];

        for (size_t j = 0; j < mapping->build_count; j++) {
            const struct mapping_build *build = &mapping->builds[j];

            add_function(mapped, function_key(build->interface_id, build->afu_id), mapping->mode);
            if (build->earlier_afu_id[0])
                add_function(mapped, function_key(build->interface_id, build->earlier_afu_id),
                             mapping->mode);
        }
    }
}

void slots_weigh(struct slots *slots, const struct controller *controller,
                 const struct survey *survey)
{
    struct map mapped = { 0 };

    catalog_each(controller->catalog, add_mapped, &mapped);
    for (struct pool_slot *slot = slots->items; slot < slots->items + slots->count; slot++) {
        const struct device *device = slot->device;
        const char *function = device_function(device);
        struct wanted_file file = survey_find(survey, device->interface_id, function).file;
        const unsigned *anywhere =
            map_get(&mapped, function_key(device->interface_id, function).text);
        unsigned modes = anywhere ? *anywhere : 0;

        if (device->reserved_for[0]) {
            slot->tenant = catalog_view(controller->catalog, device->reserved_for);
            modes = pool_modes_in(slot->tenant, device->interface_id, function);
        }
        slot->loss = pool_loss(slot, modes, &file);
    }
    map_clear(&mapped, free);
}

struct slots slots_of(const struct fleet_view *fleet, bool (*is_wanted)(const struct device *))
{
    struct slots slots = { xcalloc(fleet->devices.count, sizeof *slots.items), 0 };

    for (const struct fleet_node *node = fleet->nodes; node < fleet->nodes + fleet->count; node++) {
        for (size_t i = 0; i < node->count; i++) {
            if (is_wanted && !is_wanted(node->devices[i]))
                continue;
            slots.items[slots.count++] = (struct pool_slot){
                .device = node->devices[i],
                .reporter = device_reporter(node->devices[i], node->devices, node->count),
                .node = node->node,
            };
        }
    }
    return slots;
}

void slots_release(struct slots *slots)
{
    for (size_t i = 0; i < slots->count; i++)
        catalog_view_release(slots->items[i].tenant);
    free(slots->items);
}
