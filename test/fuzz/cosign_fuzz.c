/* The input is a proof, and also a payload in one, since mutations seldom get through base64. */
#include <kubefpga/registry/cosign.h>

#include <string.h>

#define FILE_SHA256 "1111111111111111111111111111111111111111111111111111111111111111"
#define MANIFEST "{\"layers\":[{\"digest\":\"sha256:" FILE_SHA256 "\"}]}"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct signature_keys *keys;
    struct error err = { 0 };

    /* Its private key was thrown away, so nothing may pass. */
    keys = keys ?: signature_keys_read("test/fuzz/cosign.pub", &err);

    json_auto_t *whole = json_loadb((const char *)data, size, 0, NULL);
    json_auto_t *payload = json_base64(data, size);
    json_auto_t *around =
        json_pack("{s:[o], s:[{s:O}, {s:O, s:s}]}", "manifests",
                  json_base64(MANIFEST, strlen(MANIFEST)), "signatures", "payload", payload,
                  "payload", payload, "payloadType", "application/vnd.in-toto+json");

    if (!keys || cosign_verify(whole, keys, FILE_SHA256, &err) == 0 ||
        cosign_verify(around, keys, FILE_SHA256, &err) == 0)
        abort();
    return 0;
}
