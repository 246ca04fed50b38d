/* The steps that bring one function's declared file into the store. They block. */
#pragma once

#include "receipts.h"

#include <kubefpga/delivery/delivery.h>

/* Spares reading a file again that has not changed. */
struct inspection {
    struct bitstream_identity identity;
    char sha256[BITSTREAM_DIGEST_SIZE]; /* "" if it is not a bitstream of this function */
};

struct staging {
    const struct delivery_options *options;
    struct slot slot;
    const struct declarations *declared; /* the function's; at least one */
    const _Atomic bool *cancelled;
    _Atomic int64_t *received; /* stage_download() adds the bytes that come */

    struct inspection inspection; /* in and out */
    const char *failure;          /* out: the state that an error goes under */
};

enum stage_need {
    STAGE_READY,
    STAGE_NEEDS_DOWNLOAD,
};

/* Returns a stage_need, or -1 where a download would not help. */
int stage_inspect(struct staging *staging, struct error *err);

/* Tries each declaration of the digest. On failure, the store is as it was. */
int stage_download(struct staging *staging, struct error *err);

/*
 * 0 if `public_keys` is NULL, or one of them has signed the file with this digest. Signatures
 * come from its declarations, and from "<path>.sig". Keys that cannot be read trust nothing.
 */
int stage_check_signature(const char *public_keys, const char *sha256,
                          const struct declarations *declared, const char *path, struct error *err);
