#include "bitstream/formats.h"
#include "bitstream/snapshot.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_sound(const struct bitstream *bitstream)
{
    size_t digits = strspn(bitstream->store_id, "0123456789abcdef");

    return digits >= BITSTREAM_ID_SIZE - 1 && bitstream->store_id[digits] == '\0' &&
           bitstream->payload + bitstream->payload_size ==
               bitstream->inflated + bitstream->inflated_size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes file = { data, size };
    struct source source = { .copy = data };
    struct bitstream bitstream = { 0 };
    struct error err = { 0 };

    if (size == 0 || !aocx_recognise(file) ||
        aocx_survey((struct extent){ &source, 0, size }, BITSTREAM_MAX_SIZE, &bitstream, &err) < 0)
        return 0;
    if (aocx_parse(file, NULL, &bitstream, &err) == 0 && !is_sound(&bitstream))
        abort();
    snapshot_free(bitstream.inflated, bitstream.inflated_size);
    return 0;
}
