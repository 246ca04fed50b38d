#include "cards.h"
#include "output.h"

#include <kubefpga/base/buffer.h>
#include <kubefpga/base/text.h>

#include <inttypes.h>
#include <stdio.h>

enum {
    ALVEO_COLUMNS = 3 /* the last, which show only where there is such a card */
};

static const struct output_column columns[] = {
    { "ID", false },
    { "DRIVER", false },
    { "INTERFACE", false },
    { "AFU", false },
    { "STATE", false },
    { "NAME", true },
    { "CARD", true },
    { "NUMA", true },
    { "TEMP", true },
    { "POWER", true },
    { "ERRORS", true },
    { "IOMMU", true },
    { "MEMORY", true },
    { "SHELL", true },
    { "SERIAL", true },
    { "LINK", true },
    { 0 },
};

static const char *const iommu_names[] = {
    [FPGA_IOMMU_NOT_NEEDED] = "unneeded", [FPGA_IOMMU_TRANSLATING] = "translating",
    [FPGA_IOMMU_MISSING] = "missing",     [FPGA_IOMMU_IDENTITY] = "identity",
    [FPGA_IOMMU_UNKNOWN] = "unknown",
};

static const char *const memory_names[] = {
    [FPGA_MEMORY_NONE] = "none",
    [FPGA_MEMORY_CLEARABLE] = "clearable",
    [FPGA_MEMORY_UNCLEARABLE] = "unclearable",
};

static json_t *reading_to_json(struct fpga_reading reading)
{
    return reading.known ? json_real(reading.value) : json_null();
}

/* As text, since JSON's numbers do not hold 64 bits. */
static json_t *errors_to_json(const struct fpga_port *port)
{
    json_t *errors = json_object();

    for (size_t i = 0; i < port->error_count; i++) {
        if (port->errors[i].bits)
            json_object_set_new(errors, port->errors[i].name,
                                json_sprintf("0x%" PRIx64, port->errors[i].bits));
    }
    return errors;
}

static json_t *functions_to_json(const struct fpga_port *port)
{
    json_t *list = json_array();

    for (size_t i = 0; i < port->function_count; i++) {
        const struct fpga_function *function = &port->functions[i];

        json_array_append_new(list, json_pack("{s:s, s:o, s:i}", "name", function->name,
                                              "pciAddress", json_string_lossy(function->address),
                                              "iommuGroup", function->group));
    }
    return list;
}

static json_t *lanes_to_json(int lanes)
{
    return lanes > 0 ? json_integer(lanes) : json_null();
}

static void add_alveo_facts(json_t *object, const struct fpga_port *port)
{
    AUTO_FREE char *lines = xstrdup(port->shell.interfaces);
    json_t *interfaces = json_array();
    char *rest = NULL;

    for (const char *id = strtok_r(lines, "\n", &rest); id; id = strtok_r(NULL, "\n", &rest))
        json_array_append_new(interfaces, json_string_lossy(id));
    json_object_set_new(object, "shell", json_string_lossy(port->shell.name));
    json_object_set_new(object, "shellTimestamp", json_integer((json_int_t)port->shell.timestamp));
    json_object_set_new(object, "interfaces", interfaces);
    json_object_set_new(object, "serial", json_string_lossy(port->serial));
    json_object_set_new(object, "linkWidth", lanes_to_json(port->link_width));
    json_object_set_new(object, "maxLinkWidth", lanes_to_json(port->max_link_width));
}

static bool is_alveo(const struct fpga_port *port)
{
    return text_equal(fpga_driver_vendor(port->driver), "amd");
}

static json_t *port_to_json(const struct fpga_port *port)
{
    json_t *object = json_object();

    json_object_set_new(object, "id", json_string_lossy(port->id));
    json_object_set_new(object, "pciAddress", json_string_lossy(port->pci_address));
    json_object_set_new(object, "port",
                        port->number < 0 ? json_null() : json_integer(port->number));
    json_object_set_new(object, "card", json_string_lossy(port->card.id));
    json_object_set_new(object, "driver", json_string(fpga_driver_name(port->driver)));
    json_object_set_new(object, "vendor", json_string(fpga_driver_vendor(port->driver)));
    json_object_set_new(object, "name", json_string_lossy(port->name));
    json_object_set_new(object, "devicePath", json_string_lossy(port->node_path));
    json_object_set_new(object, "fmeDevicePath", json_string_lossy(port->card.node_path));
    json_object_set_new(object, "sysfsPath", json_string_lossy(port->sysfs_path));
    json_object_set_new(object, "interfaceId", json_string(port->interface_id));
    json_object_set_new(object, "afuId", json_string(port->afu_id));
    json_object_set_new(object, "hidesFunction", json_boolean(port->hides_function));
    json_object_set_new(object, "functions", functions_to_json(port));
    json_object_set_new(object, "healthy", json_boolean(port->healthy));
    json_object_set_new(object, "busy", json_boolean(port->busy));
    json_object_set_new(object, "needsReset", json_boolean(port->needs_reset));
    json_object_set_new(object, "needsSetup", json_boolean(port->needs_setup));
    json_object_set_new(object, "reason", json_string_lossy(port->reason));
    json_object_set_new(object, "iommu", json_string(iommu_names[port->iommu]));
    json_object_set_new(object, "memory", json_string(memory_names[port->memory]));
    json_object_set_new(object, "numaNode", json_integer(port->numa_node));
    json_object_set_new(object, "temperatureCelsius", reading_to_json(port->celsius));
    json_object_set_new(object, "temperatureWarningCelsius",
                        reading_to_json(port->warning_celsius));
    json_object_set_new(object, "temperatureCriticalCelsius",
                        reading_to_json(port->critical_celsius));
    json_object_set_new(object, "powerWatts", reading_to_json(port->watts));
    json_object_set_new(object, "throttled", json_boolean(port->throttled));
    json_object_set_new(object, "errors", errors_to_json(port));
    if (is_alveo(port))
        add_alveo_facts(object, port);
    return object;
}

static void print_data(const struct fpga_scan *scan, enum output_format format)
{
    json_auto_t *list = json_array();

    for (size_t i = 0; i < scan->port_count; i++)
        json_array_append_new(list, port_to_json(&scan->ports[i]));
    output_print(list, format);
}

static void add_state_cell(struct output_table *table, const struct fpga_port *port)
{
    if (!port->healthy) {
        output_table_cell(table, "Unhealthy");
        output_table_colour(table, OUTPUT_RED);
    } else if (port->busy || port->throttled) {
        output_table_cell(table, "%s", port->busy ? "Busy" : "Throttled");
        output_table_colour(table, OUTPUT_YELLOW);
    } else {
        output_table_cell(table, "Healthy");
    }
}

static void add_reading_cell(struct output_table *table, struct fpga_reading reading,
                             const char *unit)
{
    if (reading.known)
        output_table_cell(table, "%g%s", reading.value, unit);
    else
        output_table_cell(table, "%s", "");
}

static void add_errors_cell(struct output_table *table, const struct fpga_port *port)
{
    AUTO_BUFFER struct buffer list = { 0 };

    for (size_t i = 0; i < port->error_count; i++) {
        if (port->errors[i].bits)
            buffer_printf(&list, "%s%s=0x%" PRIx64, list.length ? "," : "", port->errors[i].name,
                          port->errors[i].bits);
    }
    output_table_cell(table, "%s", buffer_text(&list));
}

static void add_alveo_cells(struct output_table *table, const struct fpga_port *port)
{
    output_table_cell(table, "%s", port->shell.name);
    output_table_cell(table, "%s", port->serial);
    if (port->link_width > 0)
        output_table_cell(table, "x%d/x%d", port->link_width, port->max_link_width);
    else
        output_table_cell(table, "%s", "");
}

static void print_problems(const struct fpga_port *port)
{
    const char *iommu_problem = fpga_iommu_problem(port->iommu);

    if (port->reason[0])
        fprintf(stderr, "%s: %s\n", port->id, port->reason);
    if (port->link_width > 0 && port->link_width < port->max_link_width)
        fprintf(stderr,
                "%s: the card has %d of its %d PCIe lanes; seat it again, or in a wider slot\n",
                port->id, port->link_width, port->max_link_width);
    if (is_alveo(port) && port->healthy && port->memory == FPGA_MEMORY_UNCLEARABLE)
        fprintf(stderr,
                "%s: the card's memory cannot be cleared, so it stays with the first namespace "
                "that uses it; docs/alveo.md says what clearing needs\n",
                port->id);
    /* No setting gives out a hidden function without an IOMMU. */
    if (iommu_problem && !(port->hides_function && port->iommu == FPGA_IOMMU_MISSING))
        fprintf(stderr, "%s: %s. Until then pods get it only with agent.allowWithoutIommu=true\n",
                port->id, iommu_problem);
}

static void print_table(const struct fpga_scan *scan, enum output_format format)
{
    struct output_column shown[ARRAY_SIZE(columns)];
    bool has_alveo = false;

    for (size_t i = 0; i < scan->port_count; i++)
        has_alveo |= is_alveo(&scan->ports[i]);
    memcpy(shown, columns, sizeof shown);
    if (!has_alveo)
        shown[ARRAY_SIZE(columns) - 1 - ALVEO_COLUMNS] = (struct output_column){ 0 };

    AUTO(output_table_free) struct output_table *table = output_table_new(shown, format);

    for (size_t i = 0; i < scan->port_count; i++) {
        const struct fpga_port *port = &scan->ports[i];

        output_table_cell(table, "%s", port->id);
        output_table_cell(table, "%s", fpga_driver_name(port->driver));
        output_table_cell(table, "%s", port->interface_id);
        output_table_cell(table, "%s", port->hides_function ? "<unknown>" : port->afu_id);
        add_state_cell(table, port);
        output_table_cell(table, "%s", port->name);
        output_table_cell(table, "%s", port->card.id);
        add_reading_cell(table, (struct fpga_reading){ port->numa_node >= 0, port->numa_node }, "");
        add_reading_cell(table, port->celsius, "C");
        add_reading_cell(table, port->watts, "W");
        add_errors_cell(table, port);
        output_table_cell(table, "%s", iommu_names[port->iommu]);
        output_table_cell(table, "%s", memory_names[port->memory]);
        if (has_alveo)
            add_alveo_cells(table, port);
    }
    output_table_print(table);
    fflush(stdout);
    for (size_t i = 0; i < scan->port_count; i++)
        print_problems(&scan->ports[i]);
}

static int run(const struct verb *verb, int argc, char **argv)
{
    const char *root = "/";
    enum output_format format = OUTPUT_TEXT;
    const char *state_directory = AGENT_DEFAULT_STATE_DIRECTORY;
    struct flag_list regions = { 0 };
    const struct flag flags[] = {
        CARDS_REGION_FLAG(&regions),
        CARDS_ROOT_FLAG(&root),
        CARDS_STATE_FLAG(&state_directory),
        OUTPUT_FLAG(&format, OUTPUT_DATA | OUTPUT_WIDE, "json, yaml or wide"),
        { 0 },
    };
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };
    struct error err = { 0 };
    int status = cards_parse_flags(verb, argc, argv, flags, NULL, &regions, &state_directory);

    if (status != FLAGS_PARSED)
        return status;
    if (cards_scan(root, &scan, &err) < 0)
        return verb_fail(&err);

    if (format & OUTPUT_DATA)
        print_data(&scan, format);
    else if (scan.port_count > 0)
        print_table(&scan, format);
    else if (scan.card_count > 0)
        fputs("No FPGA ports found.\n", stderr);
    else
        fputs("No FPGA ports found. If there is a card, load its driver (dfl-pci). Debian's "
              "kernels have none; docs/cards.md says where to get it.\n",
              stderr);
    for (size_t i = 0; i < scan.card_count && !(format & OUTPUT_DATA); i++) {
        if (scan.cards[i].notice[0])
            fprintf(stderr, "%s: %s\n", scan.cards[i].id, scan.cards[i].notice);
    }
    return EXIT_OK;
}

static const struct verb scan_verb = {
    .name = "scan",
    .group = VERB_GROUP_CARDS,
    .summary = "List this machine's FPGA ports, from sysfs alone",
    .example = "-o wide",
    .run = run,
};
VERB_REGISTER(scan_verb);
