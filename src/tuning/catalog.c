#include <kubefpga/tuning/catalog.h>

#include <kubefpga/base/map.h>

#include <string.h>

/* One namespace's objects. It is never empty, and neither is a map in by_function. */
struct shelf {
    struct map by_name;     /* holds the references */
    struct map by_function; /* to a struct map, by name, of those that name the function */
    struct tuning **by_age; /* as many as by_name has */
    size_t within_share;    /* how many of those, from the first */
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
    free(shelf->by_age);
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

/* Where it is in by_age, or else where it would go. */
static size_t position_by_age(const struct shelf *shelf, const struct tuning *tuning)
{
    size_t low = 0;
    size_t high = shelf->by_name.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct tuning *other = shelf->by_age[middle];

        if ((strcmp(other->created, tuning->created) ?: strcmp(other->name, tuning->name)) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void shelf_remove(struct shelf *shelf, const char *name)
{
    AUTO(tuning_release) struct tuning *tuning = map_get(&shelf->by_name, name);

    if (!tuning)
        return;

    size_t at = position_by_age(shelf, tuning);
    map_remove(&shelf->by_name, name);
    memmove(&shelf->by_age[at], &shelf->by_age[at + 1],
            (shelf->by_name.count - at) * sizeof(struct tuning *));
    for (size_t i = 0; i < tuning->function_count; i++) {
        struct map *index = map_get(&shelf->by_function, tuning->functions[i]);

        /* A function that is listed twice has lost its index the first time. */
        if (index && map_remove(index, name) && index->count == 0)
            free_index(map_remove(&shelf->by_function, tuning->functions[i]));
    }
}

static void shelf_put(struct shelf *shelf, struct tuning *tuning)
{
    shelf_remove(shelf, tuning->name);

    size_t count = shelf->by_name.count;
    size_t at = position_by_age(shelf, tuning);

    shelf->by_age = xreallocarray(shelf->by_age, count + 1, sizeof(struct tuning *));
    memmove(&shelf->by_age[at + 1], &shelf->by_age[at], (count - at) * sizeof(struct tuning *));
    shelf->by_age[at] = tuning;
    map_put(&shelf->by_name, tuning->name, tuning);
    for (size_t i = 0; i < tuning->function_count; i++)
        map_put(get_or_add_zeroed(&shelf->by_function, tuning->functions[i], sizeof(struct map)),
                tuning->name, tuning);
}

static void cut_to_outline(struct shelf *shelf, size_t position)
{
    if (!shelf->by_age[position]->is_outline)
        shelf_put(shelf, tuning_outline(shelf->by_age[position]));
}

/* After one change, which can have moved a whole one no further than one place past the share. */
static void shelf_apply_share(struct shelf *shelf)
{
    struct tuning_share share = { 0 };

    shelf->within_share = 0;
    for (size_t i = 0; i < shelf->by_name.count && i <= TUNING_SHARE_OBJECTS; i++) {
        if (tuning_share_take(&share, shelf->by_age[i]))
            shelf->within_share++;
        else
            cut_to_outline(shelf, i);
    }
}

void tuning_catalog_put(struct tuning_catalog *catalog, const char *namespace,
                        struct tuning *tuning)
{
    pthread_rwlock_wrlock(&catalog->lock);
    struct shelf *shelf = get_or_add_zeroed(&catalog->shelves, namespace, sizeof *shelf);

    shelf_put(shelf, tuning);

    size_t at = position_by_age(shelf, tuning);
    shelf_apply_share(shelf);
    if (at >= shelf->within_share)
        cut_to_outline(shelf, at);
    pthread_rwlock_unlock(&catalog->lock);
}

void tuning_catalog_remove(struct tuning_catalog *catalog, const char *namespace, const char *name)
{
    pthread_rwlock_wrlock(&catalog->lock);
    struct shelf *shelf = map_get(&catalog->shelves, namespace);

    if (shelf) {
        shelf_remove(shelf, name);
        shelf_apply_share(shelf);
        if (shelf->by_name.count == 0)
            free_shelf(map_remove(&catalog->shelves, namespace));
    }
    pthread_rwlock_unlock(&catalog->lock);
}

struct tuning *tuning_catalog_find(struct tuning_catalog *catalog, const char *namespace,
                                   const char *name, bool *is_left_out)
{
    pthread_rwlock_rdlock(&catalog->lock);
    const struct shelf *shelf = map_get(&catalog->shelves, namespace);
    struct tuning *tuning = shelf ? map_get(&shelf->by_name, name) : NULL;

    *is_left_out = tuning && position_by_age(shelf, tuning) >= shelf->within_share;
    if (tuning)
        tuning_retain(tuning);
    pthread_rwlock_unlock(&catalog->lock);
    return tuning;
}

struct tuning *tuning_catalog_missing(struct tuning_catalog *catalog, const char *namespace)
{
    pthread_rwlock_rdlock(&catalog->lock);
    const struct shelf *shelf = map_get(&catalog->shelves, namespace);
    struct tuning *missing = NULL;

    for (size_t i = 0; shelf && i < shelf->within_share && !missing; i++) {
        if (shelf->by_age[i]->is_outline)
            missing = tuning_retain(shelf->by_age[i]);
    }
    pthread_rwlock_unlock(&catalog->lock);
    return missing;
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

    if (shelf)
        selection->left_out = shelf->by_name.count - shelf->within_share;
    if (index && index->count > TUNING_MAX_SELECTED)
        selection->overflowed = true;
    else if (index)
        map_each(index, add_to_selection, selection);
    pthread_rwlock_unlock(&catalog->lock);
}
