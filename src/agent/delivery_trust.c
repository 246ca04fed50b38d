#include "delivery_trust.h"

#include <kubefpga/bitstream/signature.h>

#include <errno.h>
#include <string.h>

#define NO_KEY_MATCHES "none of the public keys made it for this file"

static int check_declared(const struct signature_keys *keys, const char *sha256,
                          const struct declaration *declaration, struct error *err)
{
    const char *text = declaration->signature;
    struct signature signature;

    if (signature_parse(text, strlen(text), &signature, err) == 0) {
        if (signature_verify(keys, &signature, sha256))
            return 0;
        error_set(err, NO_KEY_MATCHES);
    }
    return error_wrap(err, "the signature in Bitstream %s is not valid", declaration->name);
}

static int check_beside(const struct signature_keys *keys, const char *sha256, const char *path,
                        struct error *err)
{
    AUTO_FREE char *signature_path = xasprintf("%s.sig", path);
    struct signature signature;

    if (signature_read(signature_path, &signature, err) == 0) {
        if (signature_verify(keys, &signature, sha256))
            return 0;
        error_set(err, "%s: " NO_KEY_MATCHES, signature_path);
    }
    if (err->code == ENOENT)
        return error_set(err,
                         "only signed bitstreams are loaded, and there is no signature in a "
                         "Bitstream or in %s",
                         signature_path);
    return error_wrap(err, "the signature is not valid");
}

int trust_check(const char *public_keys, const char *sha256, const struct declarations *declared,
                const char *path, struct error *err)
{
    if (!public_keys)
        return 0;

    AUTO(signature_keys_free) struct signature_keys *keys = signature_keys_read(public_keys, err);
    if (!keys)
        return error_wrap(err, "signatures cannot be checked");
    if (check_beside(keys, sha256, path, err) == 0)
        return 0;
    for (size_t i = 0; i < declared->count; i++) {
        const struct declaration *declaration = &declared->items[i];

        if (declaration->signature[0] && check_declared(keys, sha256, declaration, err) == 0)
            return 0;
    }
    return -1;
}
