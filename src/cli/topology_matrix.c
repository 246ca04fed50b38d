#include "topology_matrix.h"

#include "output.h"

#include <kubefpga/base/text.h>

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

/* How a GPU is linked to another device, apart from PCI. */
struct reach {
    int xgmi;
    int nvlink;
    int nvswitch; /* the other device's links to switches */
};

/* Fills one `reach` for each device. */
static void find_reach(const struct topology *topology, const struct topology_device *device,
                       struct reach *reach)
{
    for (size_t i = 0; i < topology->link_count; i++) {
        const struct topology_link *link = &topology->links[i];
        const char *other = link->from;

        if (link->type != TOPOLOGY_NVSWITCH && text_equal(link->from, device->bus_id))
            other = link->to;
        else if (link->type != TOPOLOGY_NVSWITCH && !text_equal(link->to, device->bus_id))
            continue;

        const struct topology_device *peer = topology_find(topology, other);
        struct reach *to_peer = peer ? &reach[peer - topology->devices.items] : NULL;

        if (to_peer && link->type == TOPOLOGY_XGMI)
            to_peer->xgmi += link->count;
        else if (to_peer && link->type == TOPOLOGY_NVLINK)
            to_peer->nvlink += link->count;
        else if (to_peer)
            to_peer->nvswitch += link->count;
    }
}

static void add_path_cells(struct output_table *table, const struct topology *topology, size_t row)
{
    const struct topology_device *devices = topology->devices.items;
    AUTO_FREE struct reach *reach = xcalloc(topology->devices.count, sizeof *reach);

    find_reach(topology, &devices[row], reach);
    for (size_t i = 0; i < topology->devices.count; i++) {
        enum topology_path path = topology_path_between(&devices[row].place, &devices[i].place);
        int switched =
            reach[i].nvswitch < reach[row].nvswitch ? reach[i].nvswitch : reach[row].nvswitch;

        if (i == row)
            output_table_cell(table, "X");
        else if (reach[i].xgmi > 0)
            output_table_cell(table, "XGMI%d", reach[i].xgmi);
        else if (reach[i].nvlink + switched > 0)
            output_table_cell(table, "NV%d", reach[i].nvlink + switched);
        else
            output_table_cell(table, "%s", topology_path_name(path));
        if (path == TOPOLOGY_PIX)
            output_table_colour(table, OUTPUT_GREEN);
    }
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

    columns[0].heading = " ";
    for (size_t i = 0; i < count; i++)
        columns[i + 1].heading = labels[i].text;
    columns[count + 1].heading = "CPU Affinity";
    columns[count + 2].heading = "NUMA Affinity";

    AUTO(output_table_free) struct output_table *table = output_table_new(columns, OUTPUT_TEXT);

    for (size_t row = 0; row < count; row++) {
        const struct topology_device *device = &topology->devices.items[row];

        output_table_cell(table, "%s", labels[row].text);
        add_path_cells(table, topology, row);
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
