/*
 * Bytes that nobody else can change or cut short, so that mapping them is safe. They are in a
 * file with no name, whose pages the kernel may drop at any time, as it cannot anonymous memory.
 */
#pragma once

#include <kubefpga/base/error.h>

struct snapshot {
    uint8_t *bytes; /* to be read once all are appended, and freed with snapshot_free() */
    size_t size;
    size_t filled;
    int fd; /* -1 for one in memory */
};

/*
 * `size` is not 0. Where `folder` is NULL, read-only or full, the bytes go into memory, since a
 * load must not depend on room on the disk.
 */
int snapshot_begin(struct snapshot *snapshot, const char *folder, size_t size, struct error *err);

/* Drops what is beyond its size. */
int snapshot_append(struct snapshot *snapshot, const void *bytes, size_t size, struct error *err);

/* Leaves the bytes. Start from SNAPSHOT_NONE. */
void snapshot_end(struct snapshot *snapshot);
#define AUTO_SNAPSHOT __attribute__((cleanup(snapshot_end)))
#define SNAPSHOT_NONE ((struct snapshot){ .fd = -1 })

/* Takes NULL. */
void snapshot_free(const uint8_t *bytes, size_t size);
