/*
 * An emulated GBS's payload, or an emulated xclbin's logic, is a line of text and filler:
 *
 *     kubefpga-emulated <interface ID> <AFU ID> <build> <CRC-32 of the filler>
 */
#include "controls.h"

#include <kubefpga/base/text.h>
#include <kubefpga/bitstream/xclbin.h>
#include <kubefpga/fpga/emulated.h>

#include <inttypes.h>
#include <stdio.h>
#include <zlib.h>

enum {
    CRC_SIZE = sizeof "01234567\n" - 1,
    MAX_LINE_SIZE = 128,
};

struct crc_text {
    char text[CRC_SIZE + 1];
};

static struct crc_text crc_of(const uint8_t *bytes, size_t size)
{
    struct crc_text crc;

    snprintf(crc.text, sizeof crc.text, "%08" PRIx32 "\n", (uint32_t)crc32_z(0, bytes, size));
    return crc;
}

uint64_t emulated_image_parse(const uint8_t *payload, size_t size, struct emulated_image *image)
{
    char line[MAX_LINE_SIZE + 1] = "";
    int crc_at = 0;

    memcpy(line, payload, size < MAX_LINE_SIZE ? size : MAX_LINE_SIZE);
    if (sscanf(line, EMULATED_PAYLOAD_MARK " %32[0-9a-f] %32[0-9a-f] %20[0-9] %n",
               image->interface_id, image->afu_id, image->build, &crc_at) != 3)
        return LOAD_STATUS_INCOMPATIBLE;

    size_t filler_at = (size_t)crc_at + CRC_SIZE;

    if (filler_at > size ||
        !text_starts_with(line + crc_at, crc_of(payload + filler_at, size - filler_at).text))
        return LOAD_STATUS_CRC;
    return 0;
}

static void append_gbs_header(const struct emulated_bitstream *bitstream, struct buffer *out)
{
    struct bitstream description = {
        .name = "emulated",
        .clock_high_mhz = (double)bitstream->clock_high_mhz,
        .clock_low_mhz = (double)bitstream->clock_low_mhz,
    };

    TEXT_COPY(description.interface_id, bitstream->interface_id);
    TEXT_COPY(description.afu_id, bitstream->afu_id);
    gbs_append_header(&description, out);
}

static void wrap(const struct emulated_bitstream *bitstream, const struct buffer *payload,
                 struct buffer *out)
{
    if (bitstream->format == BITSTREAM_XCLBIN) {
        xclbin_write(bitstream->interface_id, bitstream->afu_id, bitstream->uses_all_banks, payload,
                     out);
        return;
    }
    append_gbs_header(bitstream, out);
    buffer_append(out, payload->data, payload->length);
}

int emulate_bitstream(const struct emulated_bitstream *bitstream, struct buffer *out,
                      struct error *err)
{
    AUTO_BUFFER struct buffer payload = { 0 };
    AUTO_BUFFER struct buffer unfilled = { 0 };

    buffer_printf(&payload, EMULATED_PAYLOAD_MARK " %s %s %" PRId64 " ", bitstream->interface_id,
                  bitstream->afu_id, bitstream->build);
    wrap(bitstream, &payload, &unfilled);

    size_t least = unfilled.length + CRC_SIZE;

    if (bitstream->file_size < (int64_t)least || bitstream->file_size > BITSTREAM_MAX_SIZE)
        return error_set(err, "the size must be from %zu bytes to 1 GiB", least);

    size_t filler_size = (size_t)bitstream->file_size - least;
    char *crc = buffer_reserve(&payload, CRC_SIZE + filler_size);
    uint8_t *filler = (uint8_t *)crc + CRC_SIZE;

    /* A prime period shows up bytes that were shifted or dropped. */
    for (size_t i = 0; i < filler_size; i++)
        filler[i] = (uint8_t)(i % 251);
    memcpy(crc, crc_of(filler, filler_size).text, CRC_SIZE);
    payload.length += CRC_SIZE + filler_size;
    wrap(bitstream, &payload, out);
    return 0;
}
