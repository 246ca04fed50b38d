#include "listing.h"

#include <kubefpga/bitstream/store.h>

enum {
    MAX_LISTED = 256, /* as in the CRD */
};

static void append_key(const char *key, void *value, void *array)
{
    (void)value;
    json_array_append_new(array, json_string(key));
}

static void remove_key(const char *key, void *value, void *map)
{
    (void)value;
    map_remove(map, key);
}

json_t *listing_read(const char *store, const char *interface_id, const struct map *governed)
{
    struct map ids = { 0 };
    struct error unreadable = { 0 };

    if (store_list(store, interface_id, &ids, &unreadable) < 0)
        return NULL;
    map_each(governed, remove_key, &ids);

    json_t *array = ids.count <= MAX_LISTED ? json_array() : NULL;

    if (array)
        map_each(&ids, append_key, array);
    map_clear(&ids, NULL);
    return array;
}

bool listing_replace(struct listing *listing, json_t *store_ids)
{
    json_auto_t *last = listing->store_ids;
    bool is_same = listing->is_made && (last == store_ids || json_equal(last, store_ids));

    *listing = (struct listing){ .is_made = true, .store_ids = store_ids };
    return !is_same;
}

void listing_free(void *listing)
{
    json_decref(((struct listing *)listing)->store_ids);
    free(listing);
}
