#include "output.h"
#include "topology_matrix.h"

#include <kubefpga/base/text.h>

#include <stdio.h>
#include <unistd.h>

#define FORMATS "json, yaml, dot or xml"

struct options {
    const char *root;
    const char *file;
    const char *output;
    const char *xml_version;
};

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
        topology_matrix_print(topology);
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
        OUTPUT_FLAG(&options.output, FORMATS),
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
