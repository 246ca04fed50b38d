/* On glibc's balanced trees, whose cost no choice of keys can make worse. */
#include <kubefpga/base/map.h>

#include <kubefpga/base/memory.h>

#include <search.h>
#include <string.h>

struct map_entry {
    const char *key; /* in a stored entry, the bytes just after it */
    void *value;
};

struct walk {
    map_visitor *visit;
    void *context;
};

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const struct map_entry *)a)->key, ((const struct map_entry *)b)->key);
}

static struct map_entry *find_entry(const struct map *map, const char *key)
{
    struct map_entry wanted = { .key = key };
    struct map_entry **found = tfind(&wanted, &map->root, compare_entries);

    return found ? *found : NULL;
}

void *map_get(const struct map *map, const char *key)
{
    const struct map_entry *entry = find_entry(map, key);

    return entry ? entry->value : NULL;
}

void *map_put(struct map *map, const char *key, void *value)
{
    struct map_entry *entry = find_entry(map, key);

    if (entry) {
        void *replaced = entry->value;

        entry->value = value;
        return replaced;
    }

    size_t key_size = strlen(key) + 1;
    entry = xmalloc(sizeof *entry + key_size);
    entry->key = memcpy(entry + 1, key, key_size);
    entry->value = value;
    if (!tsearch(entry, &map->root, compare_entries))
        abort();
    map->count++;
    return NULL;
}

void *map_remove(struct map *map, const char *key)
{
    struct map_entry *entry = find_entry(map, key);

    if (!entry)
        return NULL;
    void *value = entry->value;
    tdelete(entry, &map->root, compare_entries);
    free(entry);
    map->count--;
    return value;
}

static void visit_node(const void *node, VISIT order, void *closure)
{
    const struct map_entry *entry = *(const struct map_entry *const *)node;
    const struct walk *walk = closure;

    /* twalk's "postorder" is the visit between a node's two subtrees. */
    if (order == postorder || order == leaf)
        walk->visit(entry->key, entry->value, walk->context);
}

void map_each(const struct map *map, map_visitor *visit, void *context)
{
    struct walk walk = { visit, context };

    twalk_r(map->root, visit_node, &walk);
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
    tdestroy(map->root, free);
    *map = (struct map){ 0 };
}
