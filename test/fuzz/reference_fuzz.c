#include <kubefpga/base/text.h>
#include <kubefpga/registry/reference.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *url = xstrndup((const char *)data, size);
    struct reference first;
    struct reference again;
    struct error err = { 0 };

    if (reference_parse(url, &first, &err) < 0)
        return 0;

    AUTO_FREE char *written = reference_format(&first);
    AUTO_FREE char *api_url = reference_api_url(&first);

    /* Nothing in it can lead a request elsewhere. */
    if (strpbrk(api_url, "@?#%\\ \r\n") || strstr(api_url, ".."))
        abort();
    if (reference_parse(written, &again, &err) < 0 || !text_equal(again.host, first.host) ||
        !text_equal(again.path, first.path) || !text_equal(again.tag, first.tag) ||
        !text_equal(again.sha256, first.sha256))
        abort();
    return 0;
}
