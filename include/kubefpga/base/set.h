/*
 * An ordered set of structs whose first member is their key, a `const char *`. It copies nothing,
 * and so is smaller than a map. Start from `{ 0 }`. Not thread-safe.
 */
#pragma once

#include <stddef.h>

struct set {
    void *root;
    size_t count;
};

void *set_get(const struct set *set, const char *key);

/* Returns the member with the same key that it replaced, or NULL. */
void *set_put(struct set *set, void *member);

/* Returns the member that it removed, or NULL. */
void *set_remove(struct set *set, const char *key);

/* Visits in strcmp() order of keys. The visitor must not add or remove any. */
typedef void set_visitor(void *member, void *context);
void set_each(const struct set *set, set_visitor *visit, void *context);

/* Empties the set. free_member may be NULL. */
void set_clear(struct set *set, void (*free_member)(void *));
