#include "cluster.h"

#include <kubefpga/diagnose/inventory.h>
#include <kubefpga/objects/rollout.h>

#include <stdio.h>

static const struct output_column columns[] = {
    { "NODE", false },
    { "DEVICE", false },
    { "MODE", false },
    { "FUNCTION", false },
    { "HOLDER", false },
    { "HEALTH", false },
    { "TEMP", false },
    { "LOADS", false },
    { "POWER", true },
    { "DRIVER", true },
    { "INTERFACE", true },
    { "AFU", true },
    { "RESERVED", true },
    { "BITSTREAM", true },
    { "SHA256", true },
    { "REASON", true },
    { 0 },
};

static void add_function(struct output_table *table, const json_t *row)
{
    const char *name = JSON_TEXT_AT(row, "function");
    const char *afu_id = JSON_TEXT_AT(row, "afuId");

    if (!json_is_true(JSON_AT(row, "waiting")))
        output_table_cell(table, "%s", name[0] || device_function_is_blank(afu_id) ? name : afu_id);
    else if (name[0])
        output_table_cell(table, "%s (waiting)", name);
    else
        output_table_cell(table, "<waiting>");
}

static void add_holder(struct output_table *table, const json_t *row)
{
    const json_t *holder = JSON_AT(row, "holder");
    const char *reserved_for = JSON_TEXT_AT(row, "reservedFor");

    if (JSON_TEXT_AT(holder, "pod")[0])
        output_table_cell(table, "%s/%s", JSON_TEXT_AT(holder, "namespace"),
                          JSON_TEXT_AT(holder, "pod"));
    else if (!holder && reserved_for[0])
        output_table_cell(table, "<reserved for %s>", reserved_for);
    else
        output_table_cell(table, "%s", holder ? "<unknown>" : "");
}

static void add_health(struct output_table *table, const json_t *row)
{
    const json_t *node_down = JSON_AT(row, "nodeDown");
    const char *cordon = json_is_true(JSON_AT(row, "cordoned")) ? ",Cordoned" : "";

    if (!json_is_true(JSON_AT(row, "healthy"))) {
        output_table_cell(table, "%s%s", json_is_true(node_down) ? "NodeDown" : "Unhealthy",
                          cordon);
        output_table_colour(table, OUTPUT_RED);
    } else if (json_is_true(JSON_AT(row, "agentDown"))) {
        output_table_cell(table, "AgentDown%s", cordon);
        output_table_colour(table, OUTPUT_RED);
    } else if (json_is_true(JSON_AT(row, "holderFailed"))) {
        output_table_cell(table, "FailedUnderPod%s", cordon);
        output_table_colour(table, OUTPUT_RED);
    } else if (cordon[0]) {
        output_table_cell(table, "Cordoned");
        output_table_colour(table, OUTPUT_YELLOW);
    } else if (!json_is_true(JSON_AT(row, "offered"))) {
        output_table_cell(table, "Withheld");
        output_table_colour(table, OUTPUT_YELLOW);
    } else if (json_is_true(JSON_AT(row, "throttled"))) {
        output_table_cell(table, "Throttled");
        output_table_colour(table, OUTPUT_YELLOW);
    } else {
        output_table_cell(table, "Healthy");
    }
}

static void add_number(struct output_table *table, const json_t *number, const char *unit)
{
    if (number)
        output_table_cell(table, "%lld%s", json_integer_value(number), unit);
    else
        output_table_cell(table, "%s", "");
}

static void print_table(const json_t *rows, enum output_format format)
{
    static const char *const plain_fields[] = { "driver", "interfaceId", "afuId", "reservedFor",
                                                "bitstream" };
    AUTO(output_table_free) struct output_table *table = output_table_new(columns, format);

    JSON_EACH (row, rows) {
        output_table_cell(table, "%s", JSON_TEXT_AT(row, "node"));
        output_table_cell(table, "%s%s", JSON_TEXT_AT(row, "id"),
                          json_is_true(JSON_AT(row, "emulated")) ? " (emulated)" : "");
        output_table_cell(table, "%s", JSON_TEXT_AT(row, "mode"));
        add_function(table, row);
        add_holder(table, row);
        add_health(table, row);
        add_number(table, JSON_AT(row, "temperatureCelsius"), "C");
        add_number(table, JSON_AT(row, "programCount"), "");
        add_number(table, JSON_AT(row, "powerWatts"), "W");
        for (size_t i = 0; i < ARRAY_SIZE(plain_fields); i++)
            output_table_cell(table, "%s", JSON_TEXT_AT(row, plain_fields[i]));
        output_table_cell(table, SHORT_DIGEST, JSON_TEXT_AT(row, "sha256"));
        output_table_cell(table, "%s", JSON_TEXT_AT(row, "reason"));
    }
    output_table_print(table);
}

/* Whoever may not read every namespace's mappings gets the names of their own. */
static json_t *fetch_mappings(const struct cluster *cluster, bool of_all_namespaces)
{
    struct seen mappings = { 0 };

    if (of_all_namespaces)
        seen_list_mapping_specs(&mappings, cluster->client, NULL);
    if (!mappings.value)
        seen_list_mapping_specs(&mappings, cluster->client, cluster->namespace);
    if (!mappings.value)
        fprintf(stderr, "%s: warning: cannot read mappings (%s), so functions may lack names\n",
                verb_program_name(), seen_why_not(&mappings));
    return mappings.value;
}

static int list_devices(const struct cluster *cluster, const char *node, bool all_namespaces,
                        enum output_format format)
{
    AUTO_INVENTORY struct inventory inventory = { 0 };
    AUTO_INSTALL struct install install = { 0 };
    json_auto_t *nodes = seen_only(node);
    struct error *failure = &inventory.devices.failure;

    inventory_fetch(&inventory, cluster->client, nodes);
    if (!inventory.devices.value) {
        if (failure->code == KUBE_NOT_FOUND)
            error_set(failure, "the cluster has no FpgaDevice CRD: install the chart");
        return verb_fail(failure);
    }
    if (!inventory.nodes.value)
        fprintf(stderr, "%s: warning: cannot read Nodes (%s), so a card's node may be down\n",
                verb_program_name(), seen_why_not(&inventory.nodes));

    install_fetch_on(&install, cluster->client, nodes, false);
    json_auto_t *mappings = fetch_mappings(cluster, all_namespaces);
    json_auto_t *rows = inventory_describe(&inventory, mappings, &install);
    if (format & OUTPUT_DATA)
        output_print(rows, format);
    else if (json_array_size(rows) == 0)
        fprintf(stderr, "No FPGA devices found. '%s check' may say why.\n", verb_program_name());
    else
        print_table(rows, format);
    return EXIT_OK;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    AUTO_CLUSTER struct cluster cluster = { 0 };
    bool all_namespaces = false;
    const char *node = "";
    enum output_format format = OUTPUT_TEXT;
    /* clang-format off */
    const struct flag flags[] = {
        { .name = "node", .value_name = "NAME", .text = &node, .help = "only this node's devices" },
        { .name = "all-namespaces", .letter = 'A', .enabled = &all_namespaces,
          .help = "name functions by every namespace's mappings, as without -n" },
        CLUSTER_FLAGS(&cluster, "name functions by this namespace's mappings"),
        OUTPUT_FLAG(&format, OUTPUT_DATA | OUTPUT_WIDE, "json, yaml or wide"),
        { 0 },
    };
    /* clang-format on */
    struct error err = { 0 };
    int status = flags_parse(verb, argc, argv, flags, NULL);

    if (status != FLAGS_PARSED)
        return status;
    all_namespaces = all_namespaces || !cluster.namespace;
    if (cluster_connect(&cluster, "cli", &err) < 0)
        return verb_fail(&err);
    return list_devices(&cluster, node, all_namespaces, format);
}

static const struct verb devices_verb = {
    .name = "devices",
    .group = VERB_GROUP_CLUSTER,
    .summary = "List the cluster's FPGAs, what they hold and who has them",
    .example = "-o wide\n--node worker-3 -o json",
    .run = run,
};
VERB_REGISTER(devices_verb);
