/* Intel's fpga_tool: its verbs and flags, and the labels that scripts look for in its output. */
#include "cards.h"
#include "verb.h"

#include <kubefpga/base/sysfs.h>
#include <kubefpga/base/text.h>
#include <kubefpga/fpga/intel.h>

#include <limits.h>
#include <stdio.h>

#define COMMAND_NAMES                                                                              \
    "info|install|list|list-fme|list-port|fpgainfo|fmeinfo|portinfo|pr|release|assign"

enum need {
    NEEDS_BITSTREAM = 1 << 0,
    NEEDS_SCAN = 1 << 1,
    NEEDS_DEVICE = 1 << 2,
};

struct job {
    const char *file;
    const char *device;
    const char *root;
    const char *store;
    int64_t port_number;
    bool quiet;
    struct cards_change change;

    /* Each is there for the commands that need it. */
    const struct bitstream *bitstream;
    const struct fpga_scan *scan;
};

static void print_quoted(const char *label, const char *text)
{
    AUTO_BUFFER struct buffer quoted = { 0 };

    buffer_append_json_string(&quoted, text, strlen(text));
    printf("%s: %s\n", label, buffer_text(&quoted));
}

static int info(const struct job *job, struct error *err)
{
    const struct bitstream *bitstream = job->bitstream;
    AUTO_FREE char *path = store_path(job->store, bitstream);

    (void)err;
    print_quoted("Bitstream file        ", job->file);
    print_quoted("Interface UUID        ", bitstream->interface_id);
    print_quoted("Accelerator Type UUID ", bitstream->afu_id);
    print_quoted("Unique UUID           ", bitstream->store_id);
    print_quoted("Installation Path     ", path);
    if (job->quiet)
        return 0;
    printf("Extra:\n\tSize : \"%zu\"\n", bitstream->payload_size);
    if (bitstream->board[0])
        print_quoted("\tBoard ", bitstream->board);
    return 0;
}

static int install(const struct job *job, struct error *err)
{
    AUTO_FREE char *path = store_path(job->store, job->bitstream);
    int outcome =
        cards_install(job->store, job->bitstream, job->change.force, job->change.dry_run, err);

    if (outcome < 0)
        return -1;
    if (job->quiet)
        return 0;
    printf("Installing bitstream \"%s\" as \"%s\"\n", job->file, path);
    if (job->change.dry_run)
        puts("Dry run: nothing was copied");
    else if (outcome == STORE_UNCHANGED)
        puts("The same file was there already");
    return 0;
}

static int list_fmes(const struct job *job, struct error *err)
{
    (void)err;
    if (!job->quiet)
        printf("Detected FPGA FMEs: %zu\n", job->scan->card_count);
    for (size_t i = 0; i < job->scan->card_count; i++)
        puts(job->scan->cards[i].name);
    return 0;
}

static int list_ports(const struct job *job, struct error *err)
{
    (void)err;
    if (!job->quiet)
        printf("Detected FPGA Ports: %zu\n", job->scan->port_count);
    for (size_t i = 0; i < job->scan->port_count; i++)
        puts(job->scan->ports[i].name);
    return 0;
}

static int list(const struct job *job, struct error *err)
{
    return list_fmes(job, err) < 0 ? -1 : list_ports(job, err);
}

/* What the device does not have gets no line. */
static void print_field(const char *label, const char *text)
{
    if (text[0])
        printf("%-32s : %s\n", label, text);
}

static void print_attribute(const char *label, const char *sysfs_path, const char *name)
{
    struct attribute value;

    sysfs_read(sysfs_path, name, &value);
    print_field(label, value.text);
}

static void print_pci_function(const char *address, const char *sysfs_path, bool quiet)
{
    struct attribute vendor;
    struct attribute device;

    sysfs_read(sysfs_path, INTEL_PCI_FUNCTION "vendor", &vendor);
    sysfs_read(sysfs_path, INTEL_PCI_FUNCTION "device", &device);

    AUTO_FREE char *ids = xasprintf("%s:%s", vendor.text, device.text);

    print_field("PCIe s:b:d:f", address);
    print_field("Device Id", vendor.text[0] ? ids : "");
    if (quiet)
        return;
    print_attribute("Device Class", sysfs_path, INTEL_PCI_FUNCTION "class");
    print_attribute("Local CPUs", sysfs_path, INTEL_PCI_FUNCTION "local_cpulist");
    print_attribute("NUMA", sysfs_path, INTEL_PCI_FUNCTION "numa_node");
    print_attribute("SR-IOV Virtual Functions", sysfs_path, INTEL_PCI_FUNCTION "sriov_numvfs");
    print_attribute("SR-IOV maximum Virtual Functions", sysfs_path,
                    INTEL_PCI_FUNCTION "sriov_totalvfs");
}

static void print_fme(const struct fpga_card *fme, bool quiet)
{
    char interface_id[BITSTREAM_ID_SIZE];
    struct error problem = { 0 };

    puts("//****** FME ******//");
    print_field("Name", fme->name);
    print_field("Driver", fpga_driver_name(fme->driver));
    print_field("Device Node", fme->node_path);
    print_field("SysFS Path", fme->sysfs_path);
    print_pci_function(fme->id, fme->sysfs_path, quiet);
    if (intel_read_fme_interface(fme, interface_id, &problem) == 0)
        print_field("Interface UUID", interface_id);
    print_field("Problem", problem.text);
    if (quiet)
        return;
    print_attribute("Ports Num", fme->sysfs_path, "ports_num");
    print_attribute("Socket Id", fme->sysfs_path, "socket_id");
    print_attribute("Bitstream Id", fme->sysfs_path, "bitstream_id");
    print_attribute("Bitstream Metadata", fme->sysfs_path, "bitstream_metadata");
}

static void print_port(const struct fpga_port *port, bool quiet)
{
    puts("//****** PORT ******//");
    print_field("Name", port->name);
    print_field("Driver", fpga_driver_name(port->driver));
    print_field("Device Node", port->node_path);
    print_field("SysFS Path", port->sysfs_path);
    print_pci_function(port->pci_address, port->sysfs_path, quiet);
    if (!quiet && !text_equal(port->card.id, port->pci_address))
        print_field("Physical Function PCIe s:b:d:f", port->card.id);
    print_field("FME Name", port->card.name);
    print_attribute("Port Id", port->sysfs_path, "id");
    print_field("Interface UUID", port->interface_id);
    print_field("Accelerator UUID", port->afu_id);
    print_field("Problem", port->reason);
}

static int device_info(const struct job *job, struct error *err)
{
    const struct fpga_card *fme = fpga_scan_find_card(job->scan, job->device);
    const struct fpga_port *port = fpga_scan_find_port(job->scan, job->device);

    if (fme)
        print_fme(fme, job->quiet);
    else if (port)
        print_port(port, job->quiet);
    else
        return error_set(err, "there is no FME or port %s; the verb list shows them", job->device);
    return 0;
}

static void print_ids(const char *when, const struct fpga_port *port)
{
    char afu_id[BITSTREAM_ID_SIZE];
    struct error unreadable = { 0 };

    /* An ID that cannot be read is shown empty, and the load's own error says why. */
    fpga_identify(port, afu_id, &unreadable);
    printf("%s: Interface ID: \"%s\" AFU ID: \"%s\"\n", when, port->interface_id, afu_id);
}

static int reconfigure(const struct job *job, struct error *err)
{
    const struct fpga_port *port = cards_find_port(job->scan, job->device, err);
    struct fpga_clock_report clocks = { 0 };

    if (!port)
        return -1;
    if (job->quiet)
        return cards_program(port, job->bitstream, &job->change, &clocks, err);

    print_ids("Before", port);

    int result = cards_program(port, job->bitstream, &job->change, &clocks, err);

    printf("Programming \"%s\" to port \"%s\": %s%s\n", job->file, job->device,
           result < 0 ? "FAILED" : "OK", job->change.dry_run ? " (dry run)" : "");
    print_ids("After ", port);
    return result;
}

static int move_port(const struct job *job,
                     int (*move)(const struct fpga_card *, int, struct error *), struct error *err)
{
    const struct fpga_card *fme = fpga_scan_find_card(job->scan, job->device);

    if (!fme)
        return error_set(err, "there is no FME %s; the verb list-fme shows them", job->device);
    for (size_t i = 0; i < job->scan->port_count; i++) {
        const struct fpga_port *port = &job->scan->ports[i];

        if (text_equal(port->card.id, fme->id) && port->number == job->port_number &&
            cards_check_free(port, &job->change, err) < 0)
            return error_wrap(err, "move %s", port->id);
    }
    return job->change.dry_run ? 0 : move(fme, (int)job->port_number, err);
}

static int release(const struct job *job, struct error *err)
{
    const struct fpga_card *fme = fpga_scan_find_card(job->scan, job->device);

    /* The kernel would not see a job that uses such a port's functions. */
    for (size_t i = 0; fme && i < job->scan->port_count; i++) {
        const struct fpga_port *port = &job->scan->ports[i];

        if (text_equal(port->card.id, fme->id) && port->hides_function)
            return error_set(err,
                             "an OFS card keeps its port, and gets its virtual functions "
                             "from " FPGA_SETUP_COMMAND,
                             fme->id);
    }
    return move_port(job, intel_release_port, err);
}

/* A reset gives back every released port, and only one was asked for. */
static int release_again(const struct job *job, const struct fpga_scan *before, const char *card_id,
                         struct error *err)
{
    AUTO_FPGA_SCAN struct fpga_scan after = { 0 };

    if (fpga_scan(job->root, &after, err) < 0)
        return -1;
    for (size_t i = 0; i < after.port_count; i++) {
        const struct fpga_port *port = &after.ports[i];

        if (text_equal(port->card.id, card_id) && port->number != job->port_number &&
            !fpga_scan_find_port(before, port->id) &&
            intel_release_port(&port->card, port->number, err) < 0)
            return -1;
    }
    return 0;
}

/* DFL gives a port back without its driver, and only a reset of the card mends that. */
static int assign(const struct job *job, struct error *err)
{
    AUTO_FPGA_SCAN struct fpga_scan assigned = { 0 };

    if (move_port(job, intel_assign_port, err) < 0 || fpga_scan(job->root, &assigned, err) < 0)
        return -1;

    const char *card_id = fpga_scan_find_card(job->scan, job->device)->id;

    for (size_t i = 0; i < assigned.port_count; i++) {
        const struct fpga_port *port = &assigned.ports[i];

        if (!text_equal(port->card.id, card_id) || !port->needs_reset ||
            fpga_scan_find_port(job->scan, port->id))
            continue;
        if (cards_reset(job->root, &assigned, card_id, &job->change, err) < 0)
            return error_wrap(err, "%s", port->reason);
        return release_again(job, job->scan, card_id, err);
    }
    return 0;
}

static const struct command {
    const char *name;
    int (*run)(const struct job *job, struct error *err);
    unsigned needs;
} commands[] = {
    { "info", info, NEEDS_BITSTREAM },
    { "install", install, NEEDS_BITSTREAM },
    { "list", list, NEEDS_SCAN },
    { "list-fme", list_fmes, NEEDS_SCAN },
    { "list-port", list_ports, NEEDS_SCAN },
    { "fpgainfo", device_info, NEEDS_SCAN | NEEDS_DEVICE },
    { "fmeinfo", device_info, NEEDS_SCAN | NEEDS_DEVICE },
    { "portinfo", device_info, NEEDS_SCAN | NEEDS_DEVICE },
    { "pr", reconfigure, NEEDS_SCAN | NEEDS_DEVICE | NEEDS_BITSTREAM },
    { "release", release, NEEDS_SCAN | NEEDS_DEVICE },
    { "assign", assign, NEEDS_SCAN | NEEDS_DEVICE },
};

static void keep_intels(struct fpga_scan *scan)
{
    size_t ports = 0;
    size_t cards = 0;

    for (size_t i = 0; i < scan->port_count; i++) {
        if (text_equal(fpga_driver_vendor(scan->ports[i].driver), "intel"))
            scan->ports[ports++] = scan->ports[i];
    }
    for (size_t i = 0; i < scan->card_count; i++) {
        if (text_equal(fpga_driver_vendor(scan->cards[i].driver), "intel"))
            scan->cards[cards++] = scan->cards[i];
    }
    scan->port_count = ports;
    scan->card_count = cards;
}

static int run_command(const struct verb *verb, const struct command *command, struct job job)
{
    AUTO(bitstream_close) struct bitstream *bitstream = NULL;
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };
    struct error err = { 0 };

    if ((command->needs & NEEDS_BITSTREAM) && !job.file)
        return verb_usage_error(verb, "%s needs -b FILE", command->name);
    if ((command->needs & NEEDS_DEVICE) && !job.device)
        return verb_usage_error(verb, "%s needs -d DEVICE", command->name);
    if (job.port_number > INT_MAX)
        return verb_usage_error(verb, "-p is too large for a port number");

    if (command->needs & NEEDS_BITSTREAM) {
        bitstream = bitstream_open(job.file, &err);
        if (!bitstream)
            return verb_fail(&err);
    }
    if ((command->needs & NEEDS_SCAN) && cards_scan(job.root, &scan, &err) < 0)
        return verb_fail(&err);
    keep_intels(&scan);
    job.bitstream = bitstream;
    job.scan = &scan;
    return command->run(&job, &err) < 0 ? verb_fail(&err) : EXIT_OK;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    struct job job = {
        .root = "/",
        .store = STORE_DEFAULT_DIRECTORY,
        .change.state_directory = AGENT_DEFAULT_STATE_DIRECTORY,
    };
    struct flag_list regions = { 0 };
    /* The letters are also the names, since Go takes -d=x and --d x too. */
    const struct flag flags[] = {
        { .name = "b",
          .letter = 'b',
          .value_name = "FILE",
          .text = &job.file,
          .help = "a GBS or AOCX file" },
        { .name = "d",
          .letter = 'd',
          .value_name = "DEVICE",
          .text = &job.device,
          .help = "an FME or a port, by name or device node" },
        { .name = "p",
          .letter = 'p',
          .value_name = "N",
          .number = &job.port_number,
          .help = "the port to release or assign (default 0)" },
        { .name = "q", .letter = 'q', .enabled = &job.quiet, .help = "print less" },
        { .name = "force",
          .enabled = &job.change.force,
          .help = "let install replace a file, and other verbs change a port that a pod holds" },
        { .name = "dry-run", .enabled = &job.change.dry_run, .help = "check, but change nothing" },
        CARDS_REGION_FLAG(&regions),
        CARDS_ROOT_FLAG(&job.root),
        CARDS_STORE_FLAG(&job.store),
        CARDS_STATE_FLAG(&job.change.state_directory),
        { 0 },
    };
    struct operands words = { .least = 1, .most = 1 };
    int status =
        cards_parse_flags(verb, argc, argv, flags, &words, &regions, &job.change.state_directory);

    if (status != FLAGS_PARSED)
        return status;
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (text_equal(commands[i].name, words.values[0]))
            return run_command(verb, &commands[i], job);
    }
    return verb_usage_error(verb, "\"%s\" is none of " COMMAND_NAMES, words.values[0]);
}

static const struct verb fpga_tool_verb = {
    .name = "fpga_tool",
    .group = VERB_GROUP_CARDS,
    .summary = "Take the verbs and flags of Intel's fpga_tool",
    .operands = COMMAND_NAMES,
    .example = "list\n-b nlb3.gbs install\n-d /dev/dfl-port.0 -b nlb3.gbs pr",
    .run = run,
};
VERB_REGISTER(fpga_tool_verb);
