/*
 * A reader holds the lock for as long as it takes to count a reference to a view. A writer copies
 * a view that anyone still holds.
 */
#include <kubefpga/mapping/catalog.h>

#include <kubefpga/base/map.h>

#include <stdatomic.h>
#include <string.h>

struct catalog {
    pthread_rwlock_t lock;
    struct map views; /* namespace to struct catalog_view, which is never empty */
};

static struct catalog_view *view_new(const char *namespace)
{
    size_t size = strlen(namespace) + 1;
    struct catalog_view *view = xcalloc(1, sizeof *view + size);

    atomic_init(&view->references, 1);
    memcpy(view->namespace, namespace, size);
    return view;
}

static void view_resize(struct catalog_view *view, size_t count)
{
    view->mappings = xreallocarray(view->mappings, count, sizeof(struct mapping *));
    view->count = count;
}

static struct catalog_view *view_copy(const struct catalog_view *view)
{
    struct catalog_view *copy = view_new(view->namespace);

    view_resize(copy, view->count);
    copy->usable_count = view->usable_count;
    for (size_t i = 0; i < view->count; i++)
        copy->mappings[i] = mapping_retain(view->mappings[i]);
    return copy;
}

void catalog_view_release(struct catalog_view *view)
{
    if (!view || atomic_fetch_sub(&view->references, 1) > 1)
        return;
    for (size_t i = 0; i < view->count; i++)
        mapping_release(view->mappings[i]);
    free(view->mappings);
    free(view);
}

/* Sets *position to where the mapping is, or else to where it would go. */
static bool view_search(const struct catalog_view *view, enum mapping_kind kind, const char *name,
                        size_t *position)
{
    size_t low = 0;
    size_t high = view->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(name, view->mappings[middle]->name);

        if (order == 0)
            order = (int)kind - (int)view->mappings[middle]->kind;
        if (order == 0) {
            *position = middle;
            return true;
        }
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    *position = low;
    return false;
}

const struct mapping *catalog_view_find(const struct catalog_view *view, enum mapping_kind kind,
                                        const char *name)
{
    size_t position;

    return view_search(view, kind, name, &position) ? view->mappings[position] : NULL;
}

const struct mapping *catalog_view_find_name(const struct catalog_view *view, const char *name)
{
    return catalog_view_find(view, MAPPING_ACCELERATOR_FUNCTION, name)
               ?: catalog_view_find(view, MAPPING_FPGA_REGION, name);
}

bool catalog_view_is_usable(const struct catalog_view *view, const struct mapping *mapping)
{
    enum mapping_kind other =
        mapping->kind == MAPPING_FPGA_REGION ? MAPPING_ACCELERATOR_FUNCTION : MAPPING_FPGA_REGION;

    return !mapping->problem && !catalog_view_find(view, other, mapping->name);
}

static bool has_usable(const struct catalog_view *view, const char *name)
{
    const struct mapping *mapping = catalog_view_find_name(view, name);

    return mapping && catalog_view_is_usable(view, mapping);
}

const struct mapping *catalog_view_match(const struct catalog_view *view, enum mapping_mode mode,
                                         const char *interface_id, const char *afu_id)
{
    for (size_t i = 0; i < view->count; i++) {
        const struct mapping *mapping = view->mappings[i];

        if (mapping_gives(mapping, mode, interface_id, afu_id) &&
            catalog_view_is_usable(view, mapping))
            return mapping;
    }
    return NULL;
}

bool catalog_view_has_region(const struct catalog_view *view, const char *interface_id)
{
    return catalog_view_match(view, MAPPING_MODE_REGIONDEVEL, interface_id, "") != NULL;
}

struct catalog *catalog_new(void)
{
    struct catalog *catalog = xcalloc(1, sizeof *catalog);

    catalog->lock = RWLOCK_WRITERS_FIRST;
    return catalog;
}

static void release_stored_view(void *view)
{
    catalog_view_release(view);
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    map_clear(&catalog->views, release_stored_view);
    pthread_rwlock_destroy(&catalog->lock);
    free(catalog);
}

/* The namespace's view, which nobody but the catalog holds. Needs the write lock. */
static struct catalog_view *writable_view(struct catalog *catalog, const char *namespace)
{
    struct catalog_view *view = map_get(&catalog->views, namespace);

    if (view && atomic_load(&view->references) == 1)
        return view;
    view = view ? view_copy(view) : view_new(namespace);
    catalog_view_release(map_put(&catalog->views, namespace, view));
    return view;
}

void catalog_put(struct catalog *catalog, const char *namespace, struct mapping *mapping)
{
    size_t at;

    pthread_rwlock_wrlock(&catalog->lock);
    struct catalog_view *view = writable_view(catalog, namespace);
    view->usable_count -= has_usable(view, mapping->name);
    if (view_search(view, mapping->kind, mapping->name, &at)) {
        mapping_release(view->mappings[at]);
    } else {
        size_t after = view->count - at;

        view_resize(view, view->count + 1);
        memmove(&view->mappings[at + 1], &view->mappings[at], after * sizeof(struct mapping *));
    }
    view->mappings[at] = mapping;
    view->usable_count += has_usable(view, mapping->name);
    pthread_rwlock_unlock(&catalog->lock);
}

void catalog_remove(struct catalog *catalog, const char *namespace, enum mapping_kind kind,
                    const char *name)
{
    size_t at;

    pthread_rwlock_wrlock(&catalog->lock);
    struct catalog_view *view = writable_view(catalog, namespace);
    if (view_search(view, kind, name, &at)) {
        AUTO(mapping_release) struct mapping *removed = view->mappings[at];

        view->usable_count -= has_usable(view, name);
        size_t after = --view->count - at;
        memmove(&view->mappings[at], &view->mappings[at + 1], after * sizeof(struct mapping *));
        view->usable_count += has_usable(view, removed->name);
    }
    if (view->count == 0)
        catalog_view_release(map_remove(&catalog->views, namespace));
    pthread_rwlock_unlock(&catalog->lock);
}

struct catalog_view *catalog_view(struct catalog *catalog, const char *namespace)
{
    pthread_rwlock_rdlock(&catalog->lock);
    struct catalog_view *view = map_get(&catalog->views, namespace);

    if (view)
        atomic_fetch_add(&view->references, 1);
    pthread_rwlock_unlock(&catalog->lock);
    return view ? view : view_new(namespace);
}
