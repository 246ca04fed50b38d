/* Which files the store has for one interface, beside those that Bitstreams govern. */
#pragma once

#include <kubefpga/base/json.h>
#include <kubefpga/base/map.h>

struct listing {
    bool is_made;
    json_t *store_ids; /* from listing_read() */
};

/*
 * A sorted array, without the keys of `governed`. NULL if the store cannot be read, or has more
 * than an FpgaDevice can list.
 */
json_t *listing_read(const char *store, const char *interface_id, const struct map *governed);

/* Takes `store_ids`. True if they differ from the last. */
bool listing_replace(struct listing *listing, json_t *store_ids);

/* Of a struct listing, for map_clear(). */
void listing_free(void *listing);
