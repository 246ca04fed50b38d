#include "verb.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>
#include <kubefpga/fpga/emulated.h>

#include <fcntl.h>
#include <sys/stat.h>

static int choose_format(const char *name, struct emulated_bitstream *bitstream, struct error *err)
{
    if (text_equal(name, bitstream_format_name(BITSTREAM_GBS)))
        return 0;
    if (!text_equal(name, bitstream_format_name(BITSTREAM_XCLBIN)))
        return error_set(err, "unknown format \"%s\": use gbs or xclbin", name);
    if (bitstream->clock_high_mhz > 0 || bitstream->clock_low_mhz > 0)
        return error_set(err, "--clock-high and --clock-low are for a GBS");
    bitstream->format = BITSTREAM_XCLBIN;
    return 0;
}

static int make_file(const char *interface_id, const char *afu_id,
                     struct emulated_bitstream *bitstream, struct buffer *file, struct error *err)
{
    int parsed = bitstream->format == BITSTREAM_XCLBIN
                     ? bitstream_interface_id_parse(interface_id, bitstream->interface_id, err)
                     : bitstream_id_parse(interface_id, bitstream->interface_id, err);

    if (parsed < 0)
        return error_wrap(err, "--interface-id");
    if (bitstream_id_parse(afu_id, bitstream->afu_id, err) < 0)
        return error_wrap(err, "--afu-id");
    return emulate_bitstream(bitstream, file, err) < 0 ? error_wrap(err, "--size") : 0;
}

/* A file is replaced whole, since it may be in a store. /dev/stdout and its like must stay. */
static int write_file(const char *path, const struct buffer *file, struct error *err)
{
    struct stat status;

    if (lstat(path, &status) < 0 || S_ISREG(status.st_mode))
        return file_replace(path, file->data, file->length, 0644, err);

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);

    if (fd < 0 || file_write_all(fd, file->data, file->length) < 0)
        return error_set_errno(err, "write %s", path);
    return 0;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    const char *interface_id = NULL;
    const char *afu_id = NULL;
    const char *out = NULL;
    const char *format = bitstream_format_name(BITSTREAM_GBS);
    struct emulated_bitstream bitstream = { .file_size = 4096, .build = 1 };
    const struct flag flags[] = {
        { .name = "interface-id",
          .value_name = "ID",
          .text = &interface_id,
          .required = true,
          .help =
              "the interface that it is built for; of 16 digits, an old Alveo shell's timestamp" },
        { .name = "afu-id",
          .value_name = "ID",
          .text = &afu_id,
          .required = true,
          .help = "the function that it holds, which is an xclbin's UUID" },
        { .name = "out",
          .value_name = "FILE",
          .text = &out,
          .required = true,
          .help = "the file to write" },
        { .name = "format", .value_name = "FORMAT", .text = &format, .help = "gbs or xclbin" },
        { .name = "size",
          .value_name = "BYTES",
          .number = &bitstream.file_size,
          .help = "the file's size" },
        { .name = "build",
          .value_name = "N",
          .number = &bitstream.build,
          .help = "another number gives another payload with the same IDs" },
        { .name = "clock-high",
          .value_name = "MHZ",
          .number = &bitstream.clock_high_mhz,
          .help = "the high user clock to ask for" },
        { .name = "clock-low",
          .value_name = "MHZ",
          .number = &bitstream.clock_low_mhz,
          .help = "the low user clock to ask for" },
        { 0 },
    };
    AUTO_BUFFER struct buffer file = { 0 };
    struct error err = { 0 };
    int status = flags_parse(verb, argc, argv, flags, NULL);

    if (status != FLAGS_PARSED)
        return status;
    if (choose_format(format, &bitstream, &err) < 0 ||
        make_file(interface_id, afu_id, &bitstream, &file, &err) < 0)
        return verb_usage_error(verb, "%s", err.text);
    return write_file(out, &file, &err) < 0 ? verb_fail(&err) : EXIT_OK;
}

static const struct verb emulate_bitstream_verb = {
    .name = "emulate bitstream",
    .group = VERB_GROUP_FILES,
    .summary = "Make a GBS or xclbin that only emulated cards can load",
    .example = "--interface-id 69528db6eb31577a8c3668f9faa081f6 "
               "--afu-id f7df405cbd7acf7222f144b0b93acd18 --out nlb3.gbs\n"
               "--format xclbin --interface-id b7ac1abe1e3e1cb686d5a81232452676 "
               "--afu-id 194a79275c805fb7b0222c99e9a37f9f --out vadd.xclbin",
    .run = run,
};
VERB_REGISTER(emulate_bitstream_verb);
