/* Which files the store has for one interface, beside those that Bitstreams declare. */
#pragma once

#include <kubefpga/objects/bitstream.h>

struct listing {
    bool is_made;
    json_t *store_ids; /* from listing_read() */
};

/* A sorted array. NULL if the store cannot be read, or has more than an FpgaDevice can list. */
json_t *listing_read(const char *store, const char *interface_id,
                     const struct declarations *declared);

/* Takes `store_ids`. True if they differ from the last. */
bool listing_replace(struct listing *listing, json_t *store_ids);

/* Of a struct listing, for map_clear(). */
void listing_free(void *listing);
