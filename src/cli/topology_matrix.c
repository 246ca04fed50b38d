#include "topology_matrix.h"

#include "output.h"

#include <stdio.h>

static const char legend[] = "\nLegend:\n\n"
                             "  X     = the device itself\n"
                             "  PIX   = through one PCIe switch\n"
                             "  PXB   = through several PCIe switches\n"
                             "  PHB   = through the host bridge of one NUMA node\n"
                             "  SYS   = through the link between NUMA nodes\n"
                             "  NV#   = through # NVLinks\n"
                             "  XGMI# = through # XGMI links\n"
                             "\nDevices:\n\n";

struct label {
    char text[32];
};

/* FPGA0, FPGA1, GPU0 and so on. The caller frees the array. */
static struct label *make_labels(const struct topology_devices *devices)
{
    static const char *const prefixes[] = {
        [TOPOLOGY_FPGA] = "FPGA",
        [TOPOLOGY_GPU] = "GPU",
        [TOPOLOGY_NIC] = "NIC",
        [TOPOLOGY_OTHER] = "DEV",
    };
    size_t seen[ARRAY_SIZE(prefixes)] = { 0 };
    struct label *labels = xcalloc(devices->count, sizeof *labels);

    for (size_t i = 0; i < devices->count; i++) {
        enum topology_kind kind = devices->items[i].kind;

        snprintf(labels[i].text, sizeof labels[i].text, "%s%zu", prefixes[kind], seen[kind]++);
    }
    return labels;
}

/* The links between two devices. A device's links to NVSwitches stand in its pair with itself. */
struct link_counts {
    int xgmi;
    int nvlink;
};

/* A row for each device and a column for each, which the caller frees. */
static struct link_counts *count_links(const struct topology *topology)
{
    const struct topology_devices *devices = &topology->devices;
    struct link_counts *counts = xcalloc(devices->count * devices->count, sizeof *counts);

    for (size_t i = 0; i < topology->link_count; i++) {
        const struct topology_link *link = &topology->links[i];
        const struct topology_device *from = topology_find(topology, link->from);
        const struct topology_device *to =
            link->type == TOPOLOGY_NVSWITCH ? from : topology_find(topology, link->to);

        if (!from || !to)
            continue;

        size_t a = (size_t)(from - devices->items);
        size_t b = (size_t)(to - devices->items);
        struct link_counts *pair = &counts[a * devices->count + b];

        if (link->type == TOPOLOGY_XGMI)
            pair->xgmi += link->count;
        else
            pair->nvlink += link->count;
        counts[b * devices->count + a] = *pair;
    }
    return counts;
}

static void add_path_cell(struct output_table *table, const struct topology_devices *devices,
                          const struct link_counts *counts, size_t a, size_t b)
{
    enum topology_path path =
        topology_path_between(&devices->items[a].place, &devices->items[b].place);
    struct link_counts direct = counts[a * devices->count + b];
    int a_to_switches = counts[a * devices->count + a].nvlink;
    int b_to_switches = counts[b * devices->count + b].nvlink;
    int nvlinks = direct.nvlink + (a_to_switches < b_to_switches ? a_to_switches : b_to_switches);

    if (a == b)
        output_table_cell(table, "X");
    else if (direct.xgmi > 0)
        output_table_cell(table, "XGMI%d", direct.xgmi);
    else if (nvlinks > 0)
        output_table_cell(table, "NV%d", nvlinks);
    else
        output_table_cell(table, "%s", topology_path_name(path));
    if (path == TOPOLOGY_PIX)
        output_table_colour(table, OUTPUT_GREEN);
}

/* `digits` is a mask in hex, highest first. */
static bool has_cpu(const struct buffer *digits, size_t cpu)
{
    if (cpu / 4 >= digits->length)
        return false;

    const char digit[] = { digits->data[digits->length - 1 - cpu / 4], '\0' };

    return strtoul(digit, NULL, 16) >> (cpu % 4) & 1;
}

/* Turns a mask such as 00ff,000000ff into 0-7,32-39. */
static void add_affinity_cell(struct output_table *table, const char *mask)
{
    AUTO_BUFFER struct buffer digits = { 0 };
    AUTO_BUFFER struct buffer ranges = { 0 };

    for (; *mask; mask++) {
        if (*mask != ',')
            buffer_append(&digits, mask, 1);
    }
    for (size_t cpu = 0; cpu < digits.length * 4; cpu++) {
        if (!has_cpu(&digits, cpu))
            continue;
        if (cpu == 0 || !has_cpu(&digits, cpu - 1))
            buffer_printf(&ranges, "%s%zu", ranges.length > 0 ? "," : "", cpu);
        else if (!has_cpu(&digits, cpu + 1))
            buffer_printf(&ranges, "-%zu", cpu);
    }
    output_table_cell(table, "%s", ranges.length > 0 ? buffer_text(&ranges) : "N/A");
}

static void print_table(const struct topology *topology, const struct label *labels)
{
    size_t count = topology->devices.count;
    AUTO_FREE struct output_column *columns = xcalloc(count + 4, sizeof *columns);
    AUTO_FREE struct link_counts *counts = count_links(topology);

    columns[0].heading = " ";
    for (size_t i = 0; i < count; i++)
        columns[i + 1].heading = labels[i].text;
    columns[count + 1].heading = "CPU Affinity";
    columns[count + 2].heading = "NUMA Affinity";

    AUTO(output_table_free) struct output_table *table = output_table_new(columns, OUTPUT_TEXT);

    for (size_t row = 0; row < count; row++) {
        const struct topology_device *device = &topology->devices.items[row];

        output_table_cell(table, "%s", labels[row].text);
        for (size_t column = 0; column < count; column++)
            add_path_cell(table, &topology->devices, counts, row, column);
        add_affinity_cell(table, device->affinity);
        if (device->numa_node >= 0)
            output_table_cell(table, "%d", device->numa_node);
        else
            output_table_cell(table, "N/A");
    }
    output_table_print(table);
}

void topology_matrix_print(const struct topology *topology)
{
    AUTO_FREE struct label *labels = make_labels(&topology->devices);

    print_table(topology, labels);
    fputs(legend, stdout);
    for (size_t i = 0; i < topology->devices.count; i++) {
        const struct topology_device *device = &topology->devices.items[i];

        printf("  %-5s = %s%s%s\n", labels[i].text, device->bus_id, device->name[0] ? " " : "",
               device->name);
    }
}
