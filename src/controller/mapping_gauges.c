/*
 * A series stands for all mappings that the same devices serve, and there is none without such
 * devices. So their number follows the kinds of cards and functions, not the number of mappings.
 */
#include "mapping_gauges.h"

#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>

#include <sys/param.h>

static struct metric devices = {
    .name = "kubefpga_mapping_devices",
    .help = "The highest count of devices among the mappings of this sort. The function is the AFU "
            "ID in mode af, and the Bitstreams of an FpgaFunction.",
    .type = METRIC_GAUGE,
    .labels = { "mode", "interface_id", "function" },
};

static struct metric outdated_counts = {
    .name = "kubefpga_mapping_counts_outdated",
    .help = "Mappings whose status.devices has yet to be written.",
    .type = METRIC_GAUGE,
};

struct sort {
    enum mapping_mode mode;
    char interface_id[RESOURCE_INTERFACE_ID_SIZE];
    size_t devices;
    char function[];
};

static void name_function(const struct mapping *mapping, struct buffer *function)
{
    if (mapping->mode == MAPPING_MODE_AF)
        buffer_append_text(function, mapping->builds[0].afu_id);
    for (size_t i = 0; mapping->mode == MAPPING_MODE_FUNCTION && i < mapping->build_count; i++)
        buffer_printf(function, "%s%s", i > 0 ? "," : "", mapping->builds[i].bitstream);
}

void mapping_gauges_add(struct mapping_gauges *gauges, const struct mapping *mapping,
                        const struct availability *availability)
{
    AUTO_BUFFER struct buffer function = { 0 };

    if (!availability->has_cards)
        return;
    name_function(mapping, &function);

    const char *interface_id =
        mapping->mode == MAPPING_MODE_FUNCTION ? "" : mapping->builds[0].interface_id;
    AUTO_FREE char *key =
        xasprintf("%d %s %s", mapping->mode, interface_id, buffer_text(&function));
    struct sort *sort = map_get(&gauges->sorts, key);

    if (!sort) {
        sort = xcalloc(1, sizeof *sort + function.length + 1);
        sort->mode = mapping->mode;
        TEXT_COPY(sort->interface_id, interface_id);
        memcpy(sort->function, buffer_text(&function), function.length);
        map_put(&gauges->sorts, key, sort);
    }
    sort->devices = MAX(sort->devices, availability->devices);
}

void mapping_gauges_release(struct mapping_gauges *gauges)
{
    map_clear(&gauges->sorts, free);
}

static void show_sort(const char *key, void *value, void *context)
{
    const struct sort *sort = value;

    (void)key, (void)context;
    series_set(
        METRIC_SERIES(&devices, mapping_mode_name(sort->mode), sort->interface_id, sort->function),
        (double)sort->devices);
}

void mapping_gauges_show(const struct mapping_gauges *gauges)
{
    metric_reset(&devices);
    map_each(&gauges->sorts, show_sort, NULL);
    series_set(metric_series(&outdated_counts, NULL), (double)gauges->outdated_counts);
}
