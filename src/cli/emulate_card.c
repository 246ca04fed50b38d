#include "verb.h"

#include <kubefpga/base/text.h>
#include <kubefpga/fpga/emulated.h>

#include <stdio.h>

#define DEFAULT_SHELL "xilinx_u55c_gen3x16_xdma_base_3"

enum {
    UNSET = -1,
    MAX_NUMA_NODE = 1023,
};

struct options {
    const char *root;
    const char *vendor;
    const char *shell;
    bool ofs;
    const char *interface_id;
    const char *afu_id;
    const char *pci_path;
    int64_t index;
    int64_t ports;
    int64_t numa_node;
    int64_t load_time_ms;
};

static int describe_alveo(const struct options *options, struct emulated_card *card,
                          struct error *err)
{
    if (!TEXT_IS_ONE_OF(options->vendor, "intel", "amd"))
        return error_set(err, "--vendor must be intel or amd");
    if (text_equal(options->vendor, "intel"))
        return options->shell ? error_set(err, "--shell is only for --vendor amd") : 0;
    if (options->ports != 1)
        return error_set(err, "an Alveo has one port; leave out --ports");
    card->shell = options->shell ?: DEFAULT_SHELL;
    if (!text_matches(card->shell, "^[[:alnum:]_.-]{1,63}$"))
        return error_set(err, "--shell must be a name such as " DEFAULT_SHELL);
    return 0;
}

static int check_ofs(const struct options *options, struct error *err)
{
    if (!text_equal(options->vendor, "intel"))
        return error_set(err, "--ofs is only for --vendor intel");
    if (options->ports != 1)
        return error_set(err, "an OFS card has one port; leave out --ports");
    if (options->pci_path && !text_ends_with(options->pci_path, ".0"))
        return error_set(err, "the --pci-path of an OFS card must end in .0");
    return 0;
}

static int describe_card(const struct options *options, struct emulated_card *card,
                         struct error *err)
{
    if (options->root[0] == '\0')
        return error_set(err, "--root is empty");
    if (describe_alveo(options, card, err) < 0 || (options->ofs && check_ofs(options, err) < 0))
        return -1;
    if ((card->shell ? bitstream_interface_id_parse
                     : bitstream_id_parse)(options->interface_id, card->interface_id, err) < 0)
        return error_wrap(err, "--interface-id");
    if (bitstream_id_parse(options->afu_id, card->afu_id, err) < 0)
        return error_wrap(err, "--afu-id");
    if (options->index >= EMULATE_MAX_CARDS)
        return error_set(err, "--index must be below %d", EMULATE_MAX_CARDS);
    if (options->ports < 1 || options->ports > EMULATE_MAX_PORTS)
        return error_set(err, "--ports must be from 1 to %d", EMULATE_MAX_PORTS);
    if (options->numa_node > MAX_NUMA_NODE)
        return error_set(err, "--numa-node must be at most %d", MAX_NUMA_NODE);
    if (options->pci_path && !emulate_is_pci_path(options->pci_path))
        return error_set(err, "--pci-path must look like pci0000:00/0000:00:02.0/0000:05:00.0");

    card->is_ofs = options->ofs;
    card->index = (int)options->index;
    card->ports = (int)options->ports;
    card->numa_node = (int)options->numa_node;
    card->pci_path = options->pci_path;
    card->load_time_ms = options->load_time_ms;
    return 0;
}

static int parse_options(const struct verb *verb, int argc, char **argv, struct options *options)
{
    const struct flag flags[] = {
        { .name = "root",
          .value_name = "DIR",
          .text = &options->root,
          .required = true,
          .help = "the folder to make sys and dev in" },
        { .name = "interface-id",
          .value_name = "ID",
          .text = &options->interface_id,
          .required = true,
          .help = "the card's interface; for an old Alveo shell, its timestamp" },
        { .name = "vendor",
          .value_name = "NAME",
          .text = &options->vendor,
          .help = "intel, or amd for an Alveo" },
        { .name = "shell",
          .value_name = "NAME",
          .text = &options->shell,
          .help = "an Alveo's shell; unset, that of a U55C" },
        { .name = "ofs", .enabled = &options->ofs, .help = "make an OFS card, in place of a PAC" },
        { .name = "afu-id",
          .value_name = "ID",
          .text = &options->afu_id,
          .help = "the function that its ports start with" },
        { .name = "index",
          .value_name = "N",
          .number = &options->index,
          .help = "make card N, or keep it if it is there; unset, add a card" },
        { .name = "ports",
          .value_name = "N",
          .number = &options->ports,
          .help = "the number of ports" },
        { .name = "load-time",
          .value_name = "DURATION",
          .duration_ms = &options->load_time_ms,
          .help = "how long a load takes" },
        { .name = "pci-path",
          .value_name = "PATH",
          .text = &options->pci_path,
          .help = "the card's place below sys/devices" },
        { .name = "numa-node",
          .value_name = "N",
          .number = &options->numa_node,
          .help = "the card's NUMA node; unset, it has none" },
        { 0 },
    };

    return flags_parse(verb, argc, argv, flags, NULL);
}

static int run(const struct verb *verb, int argc, char **argv)
{
    struct options options = {
        .vendor = "intel",
        .afu_id = FPGA_BLANK_ID,
        .index = UNSET,
        .ports = 1,
        .numa_node = UNSET,
        .load_time_ms = 200,
    };
    struct emulated_card card = { 0 };
    char pci_address[FPGA_NAME_SIZE];
    struct error err = { 0 };
    int status = parse_options(verb, argc, argv, &options);

    if (status != FLAGS_PARSED)
        return status;
    if (describe_card(&options, &card, &err) < 0)
        return verb_usage_error(verb, "%s", err.text);
    if (emulate_card(options.root, &card, pci_address, &err) < 0)
        return verb_fail(&err);
    for (int number = 0; number < card.ports; number++)
        printf("%s-%d\n", pci_address, number);
    return EXIT_OK;
}

static const struct verb emulate_card_verb = {
    .name = "emulate card",
    .group = VERB_GROUP_FILES,
    .summary = "Make an emulated card, and print its ports' IDs",
    .example = "--root /tmp/fpga --interface-id 69528db6eb31577a8c3668f9faa081f6",
    .run = run,
};
VERB_REGISTER(emulate_card_verb);
