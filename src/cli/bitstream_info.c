#include "cards.h"
#include "output.h"
#include "xclbin_info.h"

#include <kubefpga/base/text.h>

#include <stdio.h>

static json_t *clock_to_json(double mhz)
{
    return mhz > 0 ? json_real(mhz) : json_null();
}

static void print_data(const struct bitstream *bitstream, const char *path,
                       enum output_format format)
{
    json_auto_t *object = json_object();

    json_object_set_new(object, "format", json_string(bitstream_format_name(bitstream->format)));
    json_object_set_new(object, "name", json_string_lossy(bitstream->name));
    json_object_set_new(object, "board", json_string_lossy(bitstream->board));
    json_object_set_new(object, "interfaceId", json_string(bitstream->interface_id));
    json_object_set_new(object, "afuId", json_string(bitstream->afu_id));
    json_object_set_new(object, "storeId", json_string(bitstream->store_id));
    json_object_set_new(object, "storePath", json_string_lossy(path));
    json_object_set_new(object, "fileSize", json_integer((json_int_t)bitstream->file_size));
    json_object_set_new(object, "payloadSize", json_integer((json_int_t)bitstream->payload_size));
    json_object_set_new(object, "payloadSha256", json_string(bitstream->payload_sha256));
    json_object_set_new(object, "signatureBlock", json_boolean(bitstream->has_signature_block));
    json_object_set_new(object, "clockHighMhz", clock_to_json(bitstream->clock_high_mhz));
    json_object_set_new(object, "clockLowMhz", clock_to_json(bitstream->clock_low_mhz));
    if (bitstream->xclbin)
        xclbin_info_add_fields(bitstream, object);
    output_print(object, format);
}

/* The file's author chose the text, so it is quoted before it reaches a terminal. */
static void print_quoted(const char *label, const char *text)
{
    AUTO_BUFFER struct buffer quoted = { 0 };

    if (text[0] == '\0')
        return;
    buffer_append_json_string(&quoted, text, strlen(text));
    printf("%-17s%s\n", label, buffer_text(&quoted));
}

static void print_text(const struct bitstream *bitstream, const char *path)
{
    printf("Format:          %s%s\n", bitstream_format_name(bitstream->format),
           bitstream->has_signature_block ? ", with a PACSign block" : "");
    print_quoted("Name:", bitstream->name);
    print_quoted("Board:", bitstream->board);
    printf("Interface ID:    %s\n",
           bitstream->interface_id[0] ? bitstream->interface_id : "(none)");
    printf("AFU ID:          %s\n", bitstream->afu_id);
    if (!bitstream->xclbin)
        printf("Store ID:        %s (a mapping's afuId)\n", bitstream->store_id);
    if (path[0])
        printf("Store path:      %s\n", path);
    if (bitstream->xclbin)
        xclbin_info_print(bitstream);
    printf("Payload size:    %zu bytes\n", bitstream->payload_size);
    printf("Payload SHA-256: %s\n", bitstream->payload_sha256);
    if (bitstream->clock_high_mhz > 0)
        printf("High user clock: %g MHz\n", bitstream->clock_high_mhz);
    if (bitstream->clock_low_mhz > 0)
        printf("Low user clock:  %g MHz\n", bitstream->clock_low_mhz);
}

static int run(const struct verb *verb, int argc, char **argv)
{
    const char *store = STORE_DEFAULT_DIRECTORY;
    enum output_format format = OUTPUT_TEXT;
    const struct flag flags[] = {
        CARDS_STORE_FLAG(&store),
        OUTPUT_FLAG(&format, OUTPUT_DATA, "json or yaml"),
        { 0 },
    };
    struct operands files = { .least = 1, .most = 1 };
    struct error err = { 0 };
    int status = flags_parse(verb, argc, argv, flags, &files);

    if (status != FLAGS_PARSED)
        return status;

    AUTO(bitstream_close) struct bitstream *bitstream = bitstream_open(files.values[0], &err);

    if (!bitstream)
        return verb_fail(&err);

    /* A file that no card can load has no place in the store. */
    AUTO_FREE char *path =
        bitstream_check_loadable(bitstream, &err) == 0 ? store_path(store, bitstream) : xstrdup("");

    if (format & OUTPUT_DATA)
        print_data(bitstream, path, format);
    else
        print_text(bitstream, path);
    return EXIT_OK;
}

static const struct verb bitstream_info_verb = {
    .name = "bitstream info",
    .group = VERB_GROUP_FILES,
    .summary = "Check a GBS, AOCX or xclbin file and show what it holds",
    .operands = "FILE",
    .example = "nlb3.gbs\n-o json gemm.aocx\nvadd.xclbin",
    .run = run,
};
VERB_REGISTER(bitstream_info_verb);
