#include "output.h"

#include <kubefpga/base/text.h>
#include <kubefpga/topology/topology.h>

#include <stdio.h>
#include <unistd.h>

#define FORMATS "json, yaml, dot or xml"

struct options {
    const char *root;
    const char *file;
    const char *output;
    const char *xml_version;
};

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

/* Laid out like the table of `nvidia-smi topo -m`. */
static void print_matrix(const struct topology *topology)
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

static json_t *device_to_json(const struct topology_device *device)
{
    return json_pack("{s:s, s:s, s:i, s:s*}", "busId", device->bus_id, "kind",
                     topology_kind_name(device->kind), "numaNode", device->numa_node, "name",
                     device->name[0] ? device->name : NULL);
}

static json_t *paths_to_json(const struct topology_devices *devices,
                             const struct topology_device *from)
{
    json_t *paths = json_object();

    for (size_t i = 0; i < devices->count; i++) {
        const struct topology_device *to = &devices->items[i];
        enum topology_path path = topology_path_between(&from->place, &to->place);

        json_object_set_new(paths, to->bus_id, json_string(topology_path_name(path)));
    }
    return paths;
}

static json_t *link_to_json(const struct topology_link *link)
{
    return json_pack("{s:s, s:s, s:s, s:i}", "type", topology_link_type_name(link->type), "from",
                     link->from, "to", link->to, "count", link->count);
}

static void print_data(const struct topology *topology, enum output_format format)
{
    json_t *devices = json_array();
    json_t *paths = json_object();
    json_t *links = json_array();
    json_auto_t *model =
        json_pack("{s:o, s:o, s:o}", "devices", devices, "paths", paths, "links", links);

    for (size_t i = 0; i < topology->devices.count; i++) {
        const struct topology_device *device = &topology->devices.items[i];

        json_array_append_new(devices, device_to_json(device));
        json_object_set_new(paths, device->bus_id, paths_to_json(&topology->devices, device));
    }
    for (size_t i = 0; i < topology->link_count; i++)
        json_array_append_new(links, link_to_json(&topology->links[i]));
    output_print(model, format);
}

static void print_dot(const struct topology *topology)
{
    AUTO_BUFFER struct buffer out = { 0 };

    topology_write_dot(topology, &out);
    fputs(buffer_text(&out), stdout);
}

static int print_xml(const struct topology *topology, const char *wanted_version)
{
    enum topology_version version = topology->version;
    AUTO_BUFFER struct buffer out = { 0 };
    AUTO_BUFFER struct buffer notes = { 0 };
    struct error err = { 0 };

    if (wanted_version)
        version = text_equal(wanted_version, "1") ? TOPOLOGY_NCCL : TOPOLOGY_RCCL;
    if (topology_write_xml(topology, version, &out, &notes, &err) < 0)
        return verb_fail(&err);
    fputs(buffer_text(&notes), stderr);
    fputs(buffer_text(&out), stdout);
    return EXIT_OK;
}

static int print(const struct topology *topology, const struct options *options)
{
    if (text_equal(options->output, "xml"))
        return print_xml(topology, options->xml_version);
    if (text_equal(options->output, "dot"))
        print_dot(topology);
    else if (options->output)
        print_data(topology, text_equal(options->output, "json") ? OUTPUT_JSON : OUTPUT_YAML);
    else if (topology->devices.count > 0)
        print_matrix(topology);
    else
        fputs("No FPGA, GPU or NIC found.\n", stderr);
    return EXIT_OK;
}

/* A file alone may describe another machine, so sysfs completes it only when --root is given. */
static struct topology *load(const struct options *options, struct error *err)
{
    AUTO(topology_free) struct topology *file = NULL;

    if (options->root && access(options->root, X_OK) < 0) {
        error_set_errno(err, "open %s", options->root);
        return NULL;
    }
    if (options->file) {
        file = topology_read_file(options->file, err);
        if (!file || !options->root)
            return STEAL(file);
    }
    return topology_discover(options->root ?: "/", file, err);
}

static int check_usage(const struct verb *verb, const struct options *options)
{
    const char *version = options->xml_version;

    if (options->output && !TEXT_IS_ONE_OF(options->output, "json", "yaml", "dot", "xml"))
        return verb_usage_error(verb, "unknown output format \"%s\": use " FORMATS,
                                options->output);
    if (version && !text_equal(options->output, "xml"))
        return verb_usage_error(verb, "--xml-version needs -o xml");
    if (version && !text_equal(version, "1") && !text_equal(version, "2"))
        return verb_usage_error(verb, "--xml-version must be 1 (NCCL) or 2 (RCCL)");
    return FLAGS_PARSED;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    struct options options = { 0 };
    const struct flag flags[] = {
        { .name = "root",
          .value_name = "DIR",
          .text = &options.root,
          .help = "the folder that holds sys; with --file, completes the file from it" },
        { .name = "file",
          .letter = 'f',
          .value_name = "XML",
          .text = &options.file,
          .help = "an NCCL or RCCL topology file to read instead of this machine" },
        { .name = "output",
          .letter = 'o',
          .value_name = "FORMAT",
          .text = &options.output,
          .help = FORMATS },
        { .name = "xml-version",
          .value_name = "N",
          .text = &options.xml_version,
          .help = "for -o xml: 1 for NCCL or 2 for RCCL; by default the file's or the GPUs'" },
        { 0 },
    };
    struct error err = { 0 };
    int status = flags_parse(verb, argc, argv, flags, NULL);

    if (status == FLAGS_PARSED)
        status = check_usage(verb, &options);
    if (status != FLAGS_PARSED)
        return status;

    AUTO(topology_free) struct topology *topology = load(&options, &err);

    return topology ? print(topology, &options) : verb_fail(&err);
}

static const struct verb topology_verb = {
    .name = "topology",
    .group = VERB_GROUP_CARDS,
    .summary = "Show the PCIe paths between FPGAs, GPUs and NICs",
    .example = "\n--file topology.xml -o json\n-o xml --xml-version 1",
    .run = run,
};
VERB_REGISTER(topology_verb);
