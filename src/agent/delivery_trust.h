/* The signature policy. Thread-safe. */
#pragma once

#include <kubefpga/objects/bitstream.h>

/*
 * 0 if `public_keys` is NULL, or one of them has signed the file with this digest. Signatures
 * come from its declarations, and from "<path>.sig". Keys that cannot be read trust nothing.
 */
int trust_check(const char *public_keys, const char *sha256, const struct declarations *declared,
                const char *path, struct error *err);
