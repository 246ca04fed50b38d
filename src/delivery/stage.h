/* The steps that bring one declared file into the store. They block. */
#pragma once

#include "receipts.h"

#include <kubefpga/delivery/delivery.h>

/* Spares reading a file again that has not changed. */
struct inspection {
    struct bitstream_identity identity;
    char sha256[BITSTREAM_DIGEST_SIZE]; /* "" if it is not a bitstream of this function */
    enum bitstream_format format;
};

/* What the store has of one build. */
struct holdings {
    struct inspection kept;   /* under the digest */
    struct inspection placed; /* at the function's usual path */
    bool is_kept;             /* else it is that other file, if it is there at all */
    bool has_inherited;       /* that is someone's own file of another build, and trusted */
};

struct staging {
    const struct delivery_options *options;
    struct slot slot;
    const struct declarations *declared; /* all of one digest; at least one */
    const char *kept;                    /* from slot_kept_path() */
    const _Atomic bool *cancelled;
    _Atomic int64_t *received; /* stage_download() adds the bytes that come */

    struct holdings holdings; /* in and out */
    const char *failure;      /* out: the state that an error goes under */
    int64_t retry_after_ms;   /* out: after a failed download, the least wait, or 0 */
    bool has_file;            /* from stage_inspect(): only a signature is to be fetched */
};

enum stage_need {
    STAGE_READY,
    STAGE_NEEDS_DOWNLOAD,
};

/* Finds a kept file without reading it, as store_find() does any other. */
int stage_find_kept(const struct slot *slot, const char *sha256, struct store_entry *entry,
                    struct error *err);

/* As trust_check(), of the function's file with this digest, wherever that is. */
int stage_check_trust(const char *public_keys, const struct slot *slot, const char *sha256,
                      const struct declarations *declared, struct error *err);

/* Returns a stage_need, or -1 where a download would not help. */
int stage_inspect(struct staging *staging, struct error *err);

/* Tries each declaration of the digest. On failure, the store is as it was. */
int stage_download(struct staging *staging, struct error *err);
