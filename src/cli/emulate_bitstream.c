#include "verb.h"

#include <kubefpga/base/file.h>
#include <kubefpga/fpga/emulated.h>

#include <fcntl.h>
#include <sys/stat.h>

static int make_file(const char *interface_id, const char *afu_id,
                     struct emulated_bitstream *bitstream, struct buffer *file, struct error *err)
{
    if (bitstream_id_parse(interface_id, bitstream->interface_id, err) < 0)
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
    struct emulated_bitstream bitstream = { .file_size = 4096, .build = 1 };
    const struct flag flags[] = {
        { .name = "interface-id",
          .value_name = "ID",
          .text = &interface_id,
          .required = true,
          .help = "the interface that it is built for" },
        { .name = "afu-id",
          .value_name = "ID",
          .text = &afu_id,
          .required = true,
          .help = "the function that it holds" },
        { .name = "out",
          .value_name = "FILE",
          .text = &out,
          .required = true,
          .help = "the GBS file to write" },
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
    if (make_file(interface_id, afu_id, &bitstream, &file, &err) < 0)
        return verb_usage_error(verb, "%s", err.text);
    return write_file(out, &file, &err) < 0 ? verb_fail(&err) : EXIT_OK;
}

static const struct verb emulate_bitstream_verb = {
    .name = "emulate bitstream",
    .group = VERB_GROUP_FILES,
    .summary = "Make a GBS file that only emulated cards can load",
    .example = "--interface-id 69528db6eb31577a8c3668f9faa081f6 "
               "--afu-id f7df405cbd7acf7222f144b0b93acd18 --out nlb3.gbs",
    .run = run,
};
VERB_REGISTER(emulate_bitstream_verb);
