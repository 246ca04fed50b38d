/*
 * Whether a card can run an xclbin, and what the driver needs beside the file. We are stricter than
 * the driver, which passes an emulator's build or an old shell's on to the hardware, and calls the
 * load of a flat image a success though it programs nothing.
 */
#include "xclbin_layout.h"

#include <kubefpga/base/text.h>

#include <inttypes.h>
#include <sys/param.h>

enum {
    COMMAND_QUEUE_SIZE = 65536,
    LEAST_SLOTS = 16,
    MOST_SLOTS = 128,
    SLOTS_PER_REGISTER = 32,

    BIT_EMBEDDED_SCHEDULER = 1 << 0,
    BIT_UNIT_DMA = 1 << 2,
    BIT_DATAFLOW = 1 << 5,

    FEATURE_SOFTWARE_RESET = 1 << 0,
    DIRECTION_INPUT = 1,
};

/* Begins a further reason. */
static struct buffer *next(struct buffer *reasons)
{
    if (reasons->length > 0)
        buffer_append_text(reasons, ", and ");
    return reasons;
}

/* What shows at once that the file was made for something else than a card. */
static void list_mistakes(const struct bitstream *bitstream, struct buffer *reasons)
{
    const struct xclbin *xclbin = bitstream->xclbin;

    if (xclbin->target != XCLBIN_HW)
        buffer_printf(next(reasons), "its target is %s, which is emulation",
                      xclbin_target_name(xclbin->target));
    if (xclbin->mode == XCLBIN_MODE_FLAT)
        buffer_printf(next(reasons), "it is a flat image, as for a Kria or Zynq board");
    if (xclbin->aws_image[0])
        buffer_printf(next(reasons), "it only names the AWS image %s", xclbin->aws_image);
    if (bitstream->afu_id[strspn(bitstream->afu_id, "0")] == '\0')
        buffer_printf(next(reasons), "its UUID is zero");
    if (xclbin->kernel_count == 0)
        buffer_printf(next(reasons), "it has no kernels");
}

/* Most of these follow from a mistake, and are worth naming only without one. */
static const char *find_defect(const struct bitstream *bitstream)
{
    const struct xclbin *xclbin = bitstream->xclbin;

    if (xclbin->major != 0 && xclbin->major != XCLBIN_MAJOR_VERSION)
        return "its format's major version is not the driver's 2";
    if (!xclbin->logic)
        return "it has no bitstream section";
    if (xclbin->flaw[0])
        return xclbin->flaw;
    if (!bitstream->interface_id[0])
        return "it names its shell by neither an interface UUID nor a timestamp";
    if (xclbin->arguments_end > COMMAND_QUEUE_SIZE)
        return "a kernel's arguments do not fit the card's command queue";
    return NULL;
}

/* Appends nothing for a file that some card can run. */
static void list_obstacles(const struct bitstream *bitstream, struct buffer *reasons)
{
    list_mistakes(bitstream, reasons);
    if (reasons->length == 0)
        buffer_append_text(reasons, find_defect(bitstream) ?: "");
}

/* As in "the xclbin is built for ...". The caller frees it. */
static char *describe_build(const struct xclbin *xclbin)
{
    struct buffer text = { 0 };

    buffer_append_text(&text, xclbin->platform[0] ? xclbin->platform : "an unnamed platform");
    for (size_t i = 0; i < xclbin->interface_count; i++)
        buffer_printf(&text, "%s%s", i == 0 ? " with interface " : " and ", xclbin->interfaces[i]);
    if (xclbin->interface_count == 0 && xclbin->timestamp != 0)
        buffer_printf(&text, " with timestamp %" PRIu64 " (interface %016" PRIx64 ")",
                      xclbin->timestamp, xclbin->timestamp);
    return buffer_take(&text);
}

/* As in "the card has ...". The caller frees it. */
static char *describe_shell(const struct xclbin_shell *shell)
{
    struct buffer text = { 0 };
    AUTO_FREE char *lines = xstrdup(shell->interfaces);
    const char *joint = " with interface ";
    char *rest = NULL;

    buffer_append_text(&text, shell->name[0] ? shell->name : "an unnamed shell");
    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        buffer_printf(&text, "%s%s", joint, line);
        joint = " and ";
    }
    if (!shell->interfaces[0])
        buffer_printf(&text, " with timestamp %" PRIu64 " (interface %016" PRIx64 ")",
                      shell->timestamp, shell->timestamp);
    return buffer_take(&text);
}

static bool has_line(const char *lines, const char *wanted)
{
    AUTO_FREE char *all = xasprintf("\n%s\n", lines);
    AUTO_FREE char *line = xasprintf("\n%s\n", wanted);

    return strstr(all, line) != NULL;
}

static bool is_built_for(const struct xclbin *xclbin, const struct xclbin_shell *shell)
{
    if (!shell->interfaces[0])
        return xclbin->interface_count == 0 && xclbin->timestamp == shell->timestamp;
    for (size_t i = 0; i < xclbin->interface_count; i++) {
        if (!has_line(shell->interfaces, xclbin->interfaces[i]))
            return false;
    }
    return xclbin->interface_count > 0;
}

int bitstream_check_loadable(const struct bitstream *bitstream, struct error *err)
{
    AUTO_BUFFER struct buffer obstacles = { 0 };

    if (bitstream->xclbin)
        list_obstacles(bitstream, &obstacles);
    if (obstacles.length == 0)
        return 0;

    AUTO_FREE char *build = describe_build(bitstream->xclbin);

    return error_set(err,
                     "the xclbin is built for %s, and no Alveo card can run it: %s; link it with "
                     "v++ --target hw for the card's platform",
                     build, buffer_text(&obstacles));
}

int xclbin_check_fit(const struct bitstream *bitstream, const struct xclbin_shell *shell,
                     struct error *err)
{
    AUTO_FREE char *card = describe_shell(shell);
    AUTO_BUFFER struct buffer obstacles = { 0 };

    if (!bitstream->xclbin)
        return error_set(err,
                         "the file is %s for Intel cards with interface %s, but the card is an "
                         "Alveo and has %s; use an xclbin for that shell",
                         bitstream->format == BITSTREAM_AOCX ? "an AOCX" : "a GBS",
                         bitstream->interface_id, card);

    AUTO_FREE char *build = describe_build(bitstream->xclbin);

    list_obstacles(bitstream, &obstacles);
    if (obstacles.length > 0)
        return error_set(err,
                         "the xclbin is built for %s, and cannot run on the card, which has %s: "
                         "%s; link it with v++ --target hw for the card's platform",
                         build, card, buffer_text(&obstacles));
    if (!is_built_for(bitstream->xclbin, shell))
        return error_set(err,
                         "the xclbin is built for %s, but the card has %s; use a build for that "
                         "shell",
                         build, card);
    return 0;
}

int xclbin_refuse_on_intel(const struct bitstream *bitstream, const char *interface_id,
                           struct error *err)
{
    AUTO_FREE char *build = describe_build(bitstream->xclbin);

    return error_set(err,
                     "the file is an AMD xclbin built for %s, but the card is Intel's and has "
                     "interface %s; use a GBS or AOCX for that one",
                     build, interface_id);
}

/* The driver's records for a kernel and for an argument have the same shape. */
static void append_record(struct buffer *out, const char *name, uint32_t first, uint32_t second,
                          uint32_t third)
{
    struct {
        char name[64];
        uint32_t numbers[3];
    } record = { .numbers = { first, second, third } };

    memcpy(record.name, name, strnlen(name, sizeof record.name - 1));
    buffer_append(out, &record, sizeof record);
}

void xclbin_append_kernel_buffer(const struct xclbin *xclbin, struct buffer *out)
{
    for (size_t k = 0; k < xclbin->kernel_count; k++) {
        const struct xclbin_kernel *kernel = &xclbin->kernels[k];

        append_record(out, kernel->name, kernel->range, (uint32_t)kernel->argument_count,
                      kernel->software_reset ? FEATURE_SOFTWARE_RESET : 0);
        for (size_t i = 0; i < kernel->argument_count; i++) {
            const struct xclbin_argument *argument = &kernel->arguments[i];

            append_record(out, argument->name, argument->offset, argument->size, DIRECTION_INPUT);
        }
    }
}

/* Two slots for each compute unit and one for control, unless the arguments need larger ones. */
uint32_t xclbin_slot_size(const struct xclbin *xclbin)
{
    uint64_t wanted = MIN(MAX(2 * xclbin->instance_count + 1, LEAST_SLOTS), MOST_SLOTS);
    uint64_t size = MAX(COMMAND_QUEUE_SIZE / wanted, xclbin->arguments_end);
    uint64_t slots = COMMAND_QUEUE_SIZE / MIN(size, COMMAND_QUEUE_SIZE);

    if (slots > LEAST_SLOTS)
        slots = howmany(slots, SLOTS_PER_REGISTER) * SLOTS_PER_REGISTER;
    return (uint32_t)(COMMAND_QUEUE_SIZE / slots);
}

uint32_t xclbin_scheduler_bits(const struct xclbin *xclbin)
{
    uint32_t bits = BIT_EMBEDDED_SCHEDULER | BIT_UNIT_DMA;

    for (size_t i = 0; i < xclbin->compute_unit_count; i++) {
        if (xclbin->compute_units[i].chained)
            bits |= BIT_DATAFLOW;
    }
    return bits;
}
