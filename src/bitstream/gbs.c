/* A GBS is 16 bytes of magic, the length of its metadata, that metadata as JSON, and a payload. */
#include "formats.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

#include <endian.h>
#include <math.h>
#include <openssl/sha.h>

#define GBS_MAGIC "XeonFPGA\267GBSv001"
#define METADATA_MAGIC 0x1d1f8680U
#define PACSIGN_MAGIC 0xb6eafd19U

enum {
    MAGIC_SIZE = sizeof GBS_MAGIC - 1,
    HEADER_SIZE = MAGIC_SIZE + sizeof(uint32_t),
    MAX_METADATA_SIZE = 64 * 1024,

    /* The blocks that PACSign puts before an Arria 10 payload. */
    PACSIGN_LENGTH_OFFSET = 4,
    PACSIGN_SHA256_OFFSET = 16,
    PACSIGN_SIZE = 1024,
};

_Static_assert(GBS_HEAD_SIZE >= HEADER_SIZE + MAX_METADATA_SIZE + PACSIGN_SIZE, "a survey's head");

static uint32_t read_u32(const uint8_t *bytes)
{
    uint32_t value;

    memcpy(&value, bytes, sizeof value);
    return le32toh(value);
}

static bool starts_with_u32(struct bytes bytes, uint32_t value)
{
    return bytes.size >= sizeof value && read_u32(bytes.data) == value;
}

bool gbs_recognise(struct bytes head)
{
    return bytes_begin_like(head, GBS_MAGIC) || starts_with_u32(head, METADATA_MAGIC);
}

static int read_id(const json_t *object, const char *key, char *id, struct error *err)
{
    const char *text = json_string_value(JSON_AT(object, key));

    if (!text)
        return error_set(err, "the GBS metadata has no %s", key);
    if (bitstream_id_parse(text, id, err) < 0)
        return error_wrap(err, "%s in the GBS metadata", key);
    return 0;
}

static double read_clock(const json_t *image, const char *key)
{
    const json_t *value = JSON_AT(image, key);
    /* The field may be text, for the sake of "auto", so a number may be in quotes too. */
    double mhz =
        json_is_string(value) ? strtod(json_string_value(value), NULL) : json_number_value(value);

    return isfinite(mhz) && mhz > 0 ? mhz : 0;
}

static int parse_metadata(struct bytes text, struct bitstream *bitstream, struct error *err)
{
    json_error_t why;
    /* Intel's reader also stops at the end of the object, whatever pads it. */
    json_auto_t *metadata = json_loadb((const char *)text.data, text.size,
                                       JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, &why);

    if (!metadata)
        return error_set(err, "the GBS metadata is not valid JSON: %s", why.text);

    const json_t *image = JSON_AT(metadata, "afu-image");
    const json_t *cluster = json_array_get(JSON_AT(image, "accelerator-clusters"), 0);

    if (read_id(image, "interface-uuid", bitstream->interface_id, err) < 0 ||
        read_id(cluster, "accelerator-type-uuid", bitstream->afu_id, err) < 0)
        return -1;
    TEXT_COPY(bitstream->store_id, bitstream->afu_id);
    TEXT_COPY(bitstream->name, JSON_TEXT_AT(cluster, "name"));
    bitstream->clock_high_mhz = read_clock(image, "clock-frequency-high");
    bitstream->clock_low_mhz = read_clock(image, "clock-frequency-low");
    return 0;
}

/* Only these blocks give a payload a length and a digest, by which damage shows before a load. */
static int check_signed_length(const uint8_t *blocks, size_t payload_size, struct error *err)
{
    if (payload_size < PACSIGN_SIZE)
        return error_set(err, "the GBS is truncated: it ends within its signature block");

    size_t promised = read_u32(blocks + PACSIGN_LENGTH_OFFSET);
    size_t present = payload_size - PACSIGN_SIZE;

    if (present < promised)
        return error_set(err, "the GBS is truncated: it has %zu of its %zu signed bytes", present,
                         promised);
    return 0;
}

static int check_signed_digest(const uint8_t *payload, struct error *err)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];

    SHA256(payload + PACSIGN_SIZE, read_u32(payload + PACSIGN_LENGTH_OFFSET), digest);
    if (memcmp(digest, payload + PACSIGN_SHA256_OFFSET, sizeof digest) != 0)
        return error_set(err, "the GBS is damaged: its payload does not match the digest in its "
                              "signature block");
    return 0;
}

int gbs_survey(struct bytes head, size_t file_size, struct bitstream *bitstream, struct error *err)
{
    if (file_size < HEADER_SIZE)
        return error_set(err, "the GBS is truncated: it ends within its header");

    size_t metadata_size = read_u32(head.data + MAGIC_SIZE);
    size_t rest = file_size - HEADER_SIZE;

    if (starts_with_u32(head, METADATA_MAGIC) || metadata_size == 0)
        return error_set(err, "the GBS is of an old form that names no AFU ID; package it again "
                              "with OPAE's packager");
    if (metadata_size > MAX_METADATA_SIZE)
        return error_set(err, "the GBS is damaged: it claims %zu bytes of metadata", metadata_size);
    if (metadata_size > rest)
        return error_set(err, "the GBS is truncated: it has %zu of its %zu bytes of metadata", rest,
                         metadata_size);

    struct bytes metadata = { head.data + HEADER_SIZE, metadata_size };
    struct bytes payload_head = { metadata.data + metadata_size,
                                  head.size - HEADER_SIZE - metadata_size };

    if (parse_metadata(metadata, bitstream, err) < 0)
        return -1;
    bitstream->payload_size = rest - metadata_size;
    if (bitstream->payload_size == 0)
        return error_set(err, "the GBS is truncated: no payload follows its metadata");
    bitstream->has_signature_block = starts_with_u32(payload_head, PACSIGN_MAGIC);
    if (bitstream->has_signature_block)
        return check_signed_length(payload_head.data, bitstream->payload_size, err);
    return 0;
}

int gbs_parse(struct bytes file, struct bitstream *bitstream, struct error *err)
{
    /* Again, since only the copy cannot have changed. */
    if (gbs_survey(file, file.size, bitstream, err) < 0)
        return -1;
    bitstream->payload = file.data + file.size - bitstream->payload_size;
    return bitstream->has_signature_block ? check_signed_digest(bitstream->payload, err) : 0;
}

static json_t *dashed(const char *id)
{
    return json_sprintf("%.8s-%.4s-%.4s-%.4s-%.12s", id, id + 8, id + 12, id + 16, id + 20);
}

void gbs_append_header(const struct bitstream *description, struct buffer *out)
{
    json_t *cluster = json_pack("{s:s, s:i, s:o}", "name", description->name, "total-contexts", 1,
                                "accelerator-type-uuid", dashed(description->afu_id));
    json_t *image =
        json_pack("{s:o, s:I, s:[o]}", "interface-uuid", dashed(description->interface_id),
                  "magic-no", (json_int_t)METADATA_MAGIC, "accelerator-clusters", cluster);
    json_auto_t *metadata = json_pack("{s:i, s:o}", "version", 1, "afu-image", image);

    if (description->clock_high_mhz > 0)
        json_object_set_new(image, "clock-frequency-high", json_real(description->clock_high_mhz));
    if (description->clock_low_mhz > 0)
        json_object_set_new(image, "clock-frequency-low", json_real(description->clock_low_mhz));

    AUTO_FREE char *text = json_dumps(metadata, JSON_COMPACT);
    uint32_t length = htole32((uint32_t)strlen(text));

    buffer_append_text(out, GBS_MAGIC);
    buffer_append(out, &length, sizeof length);
    buffer_append_text(out, text);
}
