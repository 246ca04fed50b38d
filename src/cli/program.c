#include "cards.h"
#include "verb.h"

#include <stdio.h>

/* A function that names no clock may well use none. */
static void print_clocks(const struct bitstream *bitstream, const struct fpga_clock_report *clocks)
{
    AUTO_FREE char *limits = fpga_describe_clocks(fpga_clock_limits(bitstream));
    AUTO_FREE char *measured = fpga_describe_clocks(clocks->measured);

    if (measured[0] && (limits[0] || clocks->changed))
        printf("Its user clocks measure %s\n", measured);
}

static int program(const char *root, const char *device, const char *file,
                   const struct cards_change *change, struct error *err)
{
    AUTO(bitstream_close) struct bitstream *bitstream = bitstream_open(file, err);
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };

    if (!bitstream || cards_scan(root, &scan, err) < 0)
        return -1;

    const struct fpga_port *port = cards_find_port(&scan, device, err);
    struct fpga_clock_report clocks = { 0 };

    if (!port || cards_program(port, bitstream, change, &clocks, err) < 0)
        return -1;
    printf("%s%s %s AFU %s\n", port->id, fpga_is_emulated(port) ? " (emulated)" : "",
           change->dry_run ? "could load" : "now holds", bitstream->afu_id);
    print_clocks(bitstream, &clocks);
    return 0;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    const char *root = "/";
    const char *device = NULL;
    struct cards_change change = { .state_directory = AGENT_DEFAULT_STATE_DIRECTORY };
    struct flag_list regions = { 0 };
    const struct flag flags[] = {
        { .name = "device",
          .letter = 'd',
          .value_name = "ID",
          .text = &device,
          .required = true,
          .help = "the port's ID, kernel name or device node" },
        { .name = "dry-run",
          .enabled = &change.dry_run,
          .help = "check, but do not open the port" },
        { .name = "force", .enabled = &change.force, .help = "load a port that a pod holds" },
        CARDS_REGION_FLAG(&regions),
        CARDS_ROOT_FLAG(&root),
        CARDS_STATE_FLAG(&change.state_directory),
        { 0 },
    };
    struct operands files = { .least = 1, .most = 1 };
    struct error err = { 0 };
    int status =
        cards_parse_flags(verb, argc, argv, flags, &files, &regions, &change.state_directory);

    if (status != FLAGS_PARSED)
        return status;
    return program(root, device, files.values[0], &change, &err) < 0 ? verb_fail(&err) : EXIT_OK;
}

static const struct verb program_verb = {
    .name = "program",
    .group = VERB_GROUP_CARDS,
    .summary = "Load a GBS, AOCX or xclbin into a port that no pod or process is using",
    .operands = "FILE",
    .example = "--device 0000:05:00.0-0 nlb3.gbs",
    .run = run,
};
VERB_REGISTER(program_verb);
