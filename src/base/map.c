#include <kubefpga/base/map.h>

#include <kubefpga/base/memory.h>

#include <string.h>

struct map_entry {
    const char *key; /* the bytes just after it */
    void *value;
};

struct walk {
    map_visitor *visit;
    void *context;
};

void *map_get(const struct map *map, const char *key)
{
    const struct map_entry *entry = set_get(&map->entries, key);

    return entry ? entry->value : NULL;
}

void *map_put(struct map *map, const char *key, void *value)
{
    struct map_entry *entry = set_get(&map->entries, key);

    if (entry) {
        void *replaced = entry->value;

        entry->value = value;
        return replaced;
    }

    size_t key_size = strlen(key) + 1;
    entry = xmalloc(sizeof *entry + key_size);
    entry->key = memcpy(entry + 1, key, key_size);
    entry->value = value;
    set_put(&map->entries, entry);
    map->count++;
    return NULL;
}

void *map_remove(struct map *map, const char *key)
{
    AUTO_FREE struct map_entry *entry = set_remove(&map->entries, key);

    if (!entry)
        return NULL;
    map->count--;
    return entry->value;
}

static void visit_entry(void *member, void *context)
{
    const struct map_entry *entry = member;
    const struct walk *walk = context;

    walk->visit(entry->key, entry->value, walk->context);
}

void map_each(const struct map *map, map_visitor *visit, void *context)
{
    struct walk walk = { visit, context };

    set_each(&map->entries, visit_entry, &walk);
}

static void free_one_value(const char *key, void *value, void *context)
{
    void (**free_value)(void *) = context;

    (void)key;
    (*free_value)(value);
}

void map_clear(struct map *map, void (*free_value)(void *))
{
    if (free_value)
        map_each(map, free_one_value, &free_value);
    set_clear(&map->entries, free);
    map->count = 0;
}
