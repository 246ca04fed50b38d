/*
 * ECDSA P-256 signatures over a file's SHA-256, as `cosign sign-blob` and `openssl dgst -sha256
 * -sign` make them. Every function is thread-safe.
 */
#pragma once

#include <kubefpga/bitstream/bitstream.h>

struct signature {
    uint8_t der[72];
    size_t length;
};

/* Takes DER, as openssl writes it, or its base64 or a Sigstore bundle, as cosign does. */
int signature_parse(const char *bytes, size_t length, struct signature *signature,
                    struct error *err);

/* The same from a file. The error's code is an errno, or 0 for bad contents. */
int signature_read(const char *path, struct signature *signature, struct error *err);

struct signature_keys;

/* One or more public keys in PEM. Returns NULL if there is none, or anything else among them. */
struct signature_keys *signature_keys_read(const char *path, struct error *err);
void signature_keys_free(struct signature_keys *keys);
DEFINE_CLEANUP(struct signature_keys *, signature_keys_free)

/* Whether one of the keys has signed the file whose digest, in hex, is `sha256`. */
bool signature_verify(const struct signature_keys *keys, const struct signature *signature,
                      const char *sha256);
