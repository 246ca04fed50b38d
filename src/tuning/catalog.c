#include <kubefpga/tuning/catalog.h>

#include <kubefpga/base/map.h>

/* One namespace's objects. It is never empty, and neither is a map in by_function. */
struct shelf {
    struct map by_name;     /* holds the references */
    struct map by_function; /* to a struct map, by name, of those that name the function */
};

struct tuning_catalog {
    pthread_rwlock_t lock;
    struct map shelves;
};

struct tuning_catalog *tuning_catalog_new(void)
{
    struct tuning_catalog *catalog = xcalloc(1, sizeof *catalog);

    catalog->lock = RWLOCK_WRITERS_FIRST;
    return catalog;
}

static void free_index(void *index)
{
    map_clear(index, NULL);
    free(index);
}

static void release_tuning(void *tuning)
{
    tuning_release(tuning);
}

static void free_shelf(void *value)
{
    struct shelf *shelf = value;

    map_clear(&shelf->by_function, free_index);
    map_clear(&shelf->by_name, release_tuning);
    free(shelf);
}

void tuning_catalog_free(struct tuning_catalog *catalog)
{
    if (!catalog)
        return;
    map_clear(&catalog->shelves, free_shelf);
    pthread_rwlock_destroy(&catalog->lock);
    free(catalog);
}

static void *get_or_add_zeroed(struct map *map, const char *key, size_t size)
{
    void *value = map_get(map, key);

    if (!value) {
        value = xcalloc(1, size);
        map_put(map, key, value);
    }
    return value;
}

static void shelf_remove(struct shelf *shelf, const char *name)
{
    AUTO(tuning_release) struct tuning *tuning = map_remove(&shelf->by_name, name);

    for (size_t i = 0; tuning && i < tuning->function_count; i++) {
        struct map *index = map_get(&shelf->by_function, tuning->functions[i]);

        /* A function that is listed twice has lost its index the first time. */
        if (index && map_remove(index, name) && index->count == 0)
            free_index(map_remove(&shelf->by_function, tuning->functions[i]));
    }
}

void tuning_catalog_put(struct tuning_catalog *catalog, const char *namespace,
                        struct tuning *tuning)
{
    pthread_rwlock_wrlock(&catalog->lock);
    struct shelf *shelf = get_or_add_zeroed(&catalog->shelves, namespace, sizeof *shelf);

    shelf_remove(shelf, tuning->name);
    map_put(&shelf->by_name, tuning->name, tuning);
    for (size_t i = 0; i < tuning->function_count; i++)
        map_put(get_or_add_zeroed(&shelf->by_function, tuning->functions[i], sizeof(struct map)),
                tuning->name, tuning);
    pthread_rwlock_unlock(&catalog->lock);
}

void tuning_catalog_remove(struct tuning_catalog *catalog, const char *namespace, const char *name)
{
    pthread_rwlock_wrlock(&catalog->lock);
    struct shelf *shelf = map_get(&catalog->shelves, namespace);

    if (shelf) {
        shelf_remove(shelf, name);
        if (shelf->by_name.count == 0)
            free_shelf(map_remove(&catalog->shelves, namespace));
    }
    pthread_rwlock_unlock(&catalog->lock);
}

static void add_to_selection(const char *name, void *tuning, void *selection)
{
    (void)name;
    tuning_selection_add(selection, tuning);
}

void tuning_catalog_select(struct tuning_catalog *catalog, const char *namespace,
                           const char *function, struct tuning_selection *selection)
{
    pthread_rwlock_rdlock(&catalog->lock);
    const struct shelf *shelf = map_get(&catalog->shelves, namespace);
    const struct map *index = shelf ? map_get(&shelf->by_function, function) : NULL;

    if (index && index->count > TUNING_MAX_SELECTED)
        selection->overflowed = true;
    else if (index)
        map_each(index, add_to_selection, selection);
    pthread_rwlock_unlock(&catalog->lock);
}
