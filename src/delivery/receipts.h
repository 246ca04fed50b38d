/*
 * Puts downloads into the store, and knows which of its files are ours. Thread-safe, as long as
 * no two threads work on one function.
 *
 * <store>/<interface ID>/.downloads/ holds downloads under way, and a receipt for each function,
 * which every later release must read: see docs/delivery.md. A file that no receipt describes is
 * never replaced or removed.
 */
#pragma once

#include <kubefpga/bitstream/store.h>

/* A function's place in the store. Its IDs must be hex, since they become a path. */
struct slot {
    const char *store;
    const char *interface_id;
    const char *store_id;
};

/* A download under way. Start from PARTIAL_NONE. */
struct partial {
    char *path;
    int fd;
};
#define PARTIAL_NONE                                                                               \
    {                                                                                              \
        .fd = -1                                                                                   \
    }

int partial_create(const struct slot *slot, struct partial *partial, struct error *err);

/* Moves it to `path`, whole or not at all. The code is EEXIST if another's file is there. */
int partial_commit(const struct slot *slot, struct partial *partial, const char *path,
                   struct error *err);

/* Also removes the file, unless it was committed. */
void partial_release(struct partial *partial);
#define AUTO_PARTIAL __attribute__((cleanup(partial_release)))

bool receipt_exists(const struct slot *slot);
bool receipt_covers(const struct slot *slot, const char *path);

/* Removes the function's file if it is ours, and the receipt. Returns how many files, or -1. */
int receipt_revoke(const struct slot *slot, struct error *err);

/* Removes what killed downloads have left, and visits each function that has a receipt. */
void receipts_recover(const char *store, void (*visit)(const struct slot *, void *), void *context);
