#include "bitstream/formats.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes file = { data, size };
    struct bitstream bitstream = { 0 };
    struct error err = { 0 };

    if (!gbs_recognise(file) || gbs_parse(file, &bitstream, &err) < 0)
        return 0;
    /* The payload is the end of the file, and the IDs are safe to build a path from. */
    if (bitstream.payload <= data || bitstream.payload + bitstream.payload_size != data + size ||
        strspn(bitstream.interface_id, "0123456789abcdef") != BITSTREAM_ID_SIZE - 1 ||
        strspn(bitstream.store_id, "0123456789abcdef") != BITSTREAM_ID_SIZE - 1)
        abort();
    return 0;
}
