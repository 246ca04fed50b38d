/*
 * The store's hidden folders, and which of the files beside them are ours. Thread-safe, as long as
 * no two threads change one interface's receipts.
 *
 * <store>/<interface ID>/.downloads/ keeps each download under its digest. The build in service
 * also has a hard link at its function's usual path, for whoever reads the store, and a receipt
 * that says so. Every later release must read receipts: see docs/delivery.md. A file that no
 * receipt describes is never replaced or removed.
 */
#pragma once

#include <kubefpga/bitstream/store.h>

/* A function's place in the store. Its IDs must be hex, since they become a path. */
struct slot {
    const char *store;
    const char *interface_id;
    const char *store_id;
};

/* Where the download with this digest is kept. The caller frees it. */
char *slot_kept_path(const struct slot *slot, const char *sha256);

/* Makes the folder of that path. It stays while any file of the interface is wanted. */
int slot_make_folder(const struct slot *slot, struct error *err);

bool receipt_covers(const struct slot *slot, const char *path);

/* Gives a kept file its function's usual path too, unless someone else's file has that. */
int receipt_publish(const struct slot *slot, const char *kept, enum bitstream_format format,
                    struct error *err);

/* Removes the function's file if it is ours, and the receipt. Returns how many files, or -1. */
int receipt_revoke(const struct slot *slot, struct error *err);

/* What one interface's folder has. The keys of both say it all. Start from `{ 0 }`. */
struct folder_index {
    struct map digests; /* with a file, or with a part or a proof of one */
    struct map receipts;
};

/* Also removes what a crash has left of a receipt or a link. */
void folder_read(const struct slot *interface, struct folder_index *index);
void folder_index_release(struct folder_index *index);
#define AUTO_FOLDER_INDEX __attribute__((cleanup(folder_index_release)))

/* Removes the file with this digest, and all that is named after it. */
int folder_drop(const struct slot *interface, const char *sha256, struct error *err);

void folder_remove_if_empty(const struct slot *interface);

/* Visits the ID of each interface that has a folder. */
void folders_each(const char *store, void (*visit)(const char *, void *), void *context);
