/*
 * Notices changes by hand to one interface's files, their signatures or the keys. It looks rather
 * than listens, since a store may be on a file server.
 */
#pragma once

#include "receipts.h"

enum {
    /* A file that is written over shows only in its own times, and a look reads so many of them. */
    LOOKOUT_FILES_A_LOOK = 200,
    /* Any look may have been wrong, as through a failure to read. */
    LOOKOUT_TRUST_MS = 10 * 60 * 1000,
};

/* Start from `{ 0 }`. */
struct lookout {
    uint64_t folders_stamp;
    uint64_t files_stamp;
    size_t looks_until_files;
    int64_t trusted_until_ms;
};

/*
 * Whether anything may have changed since it last said so; the first time, always. `public_keys`
 * may be NULL.
 */
bool lookout_sees_change(struct lookout *lookout, const struct slot *interface,
                         const char *public_keys, int64_t now_ms);
