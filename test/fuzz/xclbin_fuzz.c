#include "bitstream/formats.h"

#include <kubefpga/bitstream/xclbin.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What may be loaded has IDs that are safe in a path, and fits only the shell that it names. */
static void check(const struct bitstream *bitstream)
{
    const struct xclbin *xclbin = bitstream->xclbin;
    const struct xclbin_shell no_such_shell = { "shell", "no interface\n", xclbin->timestamp };
    AUTO_BUFFER struct buffer kernels = { 0 };
    char id[BITSTREAM_ID_SIZE];
    struct error err = { 0 };

    xclbin_append_kernel_buffer(xclbin, &kernels);
    if (xclbin_slot_size(xclbin) == 0 || xclbin_scheduler_bits(xclbin) == 0 ||
        xclbin_check_fit(bitstream, &no_such_shell, &err) == 0)
        abort();
    if (bitstream_check_loadable(bitstream, &err) < 0)
        return;
    if (bitstream_interface_id_parse(bitstream->interface_id, id, &err) < 0 ||
        bitstream_id_parse(bitstream->store_id, id, &err) < 0 || kernels.length == 0 ||
        xclbin->logic + xclbin->logic_size > bitstream->payload + bitstream->payload_size)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes file = { data, size };
    struct bitstream bitstream = { 0 };
    struct error err = { 0 };

    if (xclbin_recognise(file) && xclbin_parse(file, &bitstream, &err) == 0)
        check(&bitstream);
    xclbin_free(bitstream.xclbin);
    return 0;
}
