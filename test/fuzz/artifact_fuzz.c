#include <kubefpga/registry/artifact.h>

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *manifest = json_loadb((const char *)data, size, 0, NULL);
    AUTO_ARTIFACT struct artifact artifact = { 0 };
    struct error err = { 0 };

    artifact_add(&artifact, manifest);
    artifact_explain(&artifact, &(struct reference){ .host = "registry.test" }, &err);
    /* A title steers no terminal, and a digest is safe to build a URL from. */
    if (strpbrk(err.text, "\033\r\n"))
        abort();
    for (size_t i = 0; i < artifact.file_count; i++) {
        if (strspn(artifact.files[i].sha256, "0123456789abcdef") != BITSTREAM_DIGEST_SIZE - 1)
            abort();
    }
    return 0;
}
