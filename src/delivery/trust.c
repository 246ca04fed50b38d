#include "trust.h"

#include <kubefpga/base/file.h>
#include <kubefpga/registry/cosign.h>

#include <errno.h>
#include <string.h>

#define PROOF_SUFFIX ".cosign"
#define NO_KEY_MATCHES "none of the public keys made it for this file"

enum {
    PROOF_MODE = 0644,
};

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

static json_t *read_proof(const char *kept)
{
    AUTO_FREE char *path = xasprintf("%s" PROOF_SUFFIX, kept);

    return json_load_file(path, 0, NULL);
}

bool trust_may_fetch(const struct declarations *declared)
{
    for (size_t i = 0; i < declared->count; i++) {
        if (reference_recognise(declared->items[i].url))
            return true;
    }
    return false;
}

static int check_proof(const struct signature_keys *keys, const struct signed_file *file,
                       struct error *err)
{
    json_auto_t *proof = read_proof(file->kept);
    struct error why = { 0 };

    if (cosign_verify(proof, keys, file->sha256, &why) == 0)
        return 0;
    if (proof || trust_may_fetch(file->declared))
        error_set(err, "only signed bitstreams are loaded, and %s", why.text);
    return -1;
}

/* Of the errors, the last is the one that is reported. */
int trust_check(const char *public_keys, const struct signed_file *file, struct error *err)
{
    if (!public_keys)
        return 0;

    AUTO(signature_keys_free) struct signature_keys *keys = signature_keys_read(public_keys, err);
    if (!keys)
        return error_wrap(err, "signatures cannot be checked");
    if (check_beside(keys, file->sha256, file->path, err) == 0 || check_proof(keys, file, err) == 0)
        return 0;
    for (size_t i = 0; i < file->declared->count; i++) {
        const struct declaration *declaration = &file->declared->items[i];

        if (declaration->signature[0] && check_declared(keys, file->sha256, declaration, err) == 0)
            return 0;
    }
    return -1;
}

static int write_proof(const json_t *proof, const char *kept, struct error *err)
{
    json_auto_t *before = read_proof(kept);
    AUTO_FREE char *path = xasprintf("%s" PROOF_SUFFIX, kept);
    AUTO_FREE char *text = json_dumps(proof, JSON_COMPACT);

    return json_equal(proof, before) ? 0 : file_replace(path, text, strlen(text), PROOF_MODE, err);
}

int trust_fetch_proof(struct download *download, const char *kept, struct error *err)
{
    json_auto_t *proof = NULL;
    int result = download_proof(download, &proof, err);

    /* Finding none takes away none, since the key of an earlier one may be trusted again. */
    if (cosign_has_signatures(proof) && write_proof(proof, kept, err) < 0)
        return -1;
    return result;
}
