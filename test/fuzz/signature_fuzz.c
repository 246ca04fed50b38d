#include <kubefpga/bitstream/signature.h>

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct signature first;
    struct signature again;
    struct error err = { 0 };

    if (signature_parse((const char *)data, size, &first, &err) < 0)
        return 0;
    /* Whatever form it came in, what comes out is DER that reads as itself. */
    if (signature_parse((const char *)first.der, first.length, &again, &err) < 0 ||
        again.length != first.length || memcmp(again.der, first.der, first.length) != 0)
        abort();
    return 0;
}
