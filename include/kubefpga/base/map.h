/* An ordered map from strings to pointers. Start from `{ 0 }`. Not thread-safe. */
#pragma once

#include <kubefpga/base/set.h>

struct map {
    struct set entries; /* private */
    size_t count;
};

void *map_get(const struct map *map, const char *key);

/* Copies the key. Returns the value that it replaced, or NULL. */
void *map_put(struct map *map, const char *key, void *value);

/* Returns the value that it removed, or NULL. */
void *map_remove(struct map *map, const char *key);

/* Visits in strcmp() order of keys. The visitor must not add or remove any. */
typedef void map_visitor(const char *key, void *value, void *context);
void map_each(const struct map *map, map_visitor *visit, void *context);

/* Empties the map. free_value may be NULL. */
void map_clear(struct map *map, void (*free_value)(void *));
