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
    struct map views;      /* namespace to struct catalog_view, which is never empty */
    struct map bitstreams; /* name to struct declared_ids */
    struct shell_policy shells;
};

static struct catalog_view *view_new(const char *namespace, enum shell_access shells)
{
    size_t size = strlen(namespace) + 1;
    struct catalog_view *view = xcalloc(1, sizeof *view + size);

    atomic_init(&view->references, 1);
    view->shells = shells;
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
    struct catalog_view *copy = view_new(view->namespace, view->shells);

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

/* The mappings of one name are neighbours. Returns the first that is not of kind `except`. */
static const struct mapping *find_named(const struct catalog_view *view, const char *name,
                                        int except)
{
    size_t at;

    view_search(view, MAPPING_ACCELERATOR_FUNCTION, name, &at);
    for (; at < view->count && strcmp(view->mappings[at]->name, name) == 0; at++) {
        if ((int)view->mappings[at]->kind != except)
            return view->mappings[at];
    }
    return NULL;
}

const struct mapping *catalog_view_find_name(const struct catalog_view *view, const char *name)
{
    return find_named(view, name, MAPPING_KINDS);
}

struct mapping *catalog_view_get(const struct catalog_view *view, const char *name)
{
    struct mapping *declared = (struct mapping *)catalog_view_find_name(view, name);

    if (declared)
        return mapping_retain(declared);
    return view->shells == SHELLS_ALLOWED ? mapping_of_shell(name) : NULL;
}

const struct mapping *catalog_view_namesake(const struct catalog_view *view,
                                            const struct mapping *mapping)
{
    return find_named(view, mapping->name, mapping->kind);
}

bool catalog_view_is_usable(const struct catalog_view *view, const struct mapping *mapping)
{
    return !mapping->problem && !catalog_view_namesake(view, mapping);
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

void catalog_set_shell_policy(struct catalog *catalog, struct shell_policy policy)
{
    catalog->shells = policy;
}

struct shell_policy catalog_shell_policy(const struct catalog *catalog)
{
    return catalog->shells;
}

static struct catalog_view *empty_view(const struct catalog *catalog, const char *namespace)
{
    return view_new(namespace, shell_access_of(&catalog->shells, namespace));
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
    map_clear(&catalog->bitstreams, free);
    pthread_rwlock_destroy(&catalog->lock);
    free(catalog);
}

/* The namespace's view, which nobody but the catalog holds. Needs the write lock. */
static struct catalog_view *writable_view(struct catalog *catalog, const char *namespace)
{
    struct catalog_view *view = map_get(&catalog->views, namespace);

    if (view && atomic_load(&view->references) == 1)
        return view;
    view = view ? view_copy(view) : empty_view(catalog, namespace);
    catalog_view_release(map_put(&catalog->views, namespace, view));
    return view;
}

/* Needs the write lock. */
static void put_joined(struct catalog *catalog, const char *namespace, struct mapping *mapping)
{
    size_t at;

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
}

void catalog_put(struct catalog *catalog, const char *namespace, struct mapping *mapping)
{
    AUTO(mapping_release) struct mapping *given = mapping;

    pthread_rwlock_wrlock(&catalog->lock);
    put_joined(catalog, namespace,
               given->bitstreams ? mapping_join(given, &catalog->bitstreams) : STEAL(given));
    pthread_rwlock_unlock(&catalog->lock);
}

/* References to some of the catalog's views. */
struct views {
    const char *listing; /* only those with a function that lists this Bitstream; or NULL */
    struct catalog_view **items;
    size_t count;
};

static void collect_view(const char *namespace, void *value, void *context)
{
    struct catalog_view *view = value;
    struct views *views = context;
    bool is_wanted = !views->listing;

    (void)namespace;
    for (size_t i = 0; i < view->count && !is_wanted; i++)
        is_wanted = mapping_lists_bitstream(view->mappings[i], views->listing);
    if (!is_wanted)
        return;
    atomic_fetch_add(&view->references, 1);
    views->items[views->count++] = view;
}

/* Needs the lock. */
static struct views collect_views(const struct catalog *catalog, const char *listing)
{
    struct views views = { listing, xcalloc(catalog->views.count, sizeof(void *)), 0 };

    map_each(&catalog->views, collect_view, &views);
    return views;
}

static void views_release(struct views *views)
{
    for (size_t i = 0; i < views->count; i++)
        catalog_view_release(views->items[i]);
    free(views->items);
}
#define AUTO_VIEWS __attribute__((cleanup(views_release)))

void catalog_each(struct catalog *catalog, catalog_visitor *visit, void *context)
{
    pthread_rwlock_rdlock(&catalog->lock);
    AUTO_VIEWS struct views views = collect_views(catalog, NULL);
    pthread_rwlock_unlock(&catalog->lock);

    for (size_t i = 0; i < views.count; i++)
        visit(views.items[i], context);
}

void catalog_set_bitstream(struct catalog *catalog, const char *name,
                           const struct declared_ids *ids)
{
    pthread_rwlock_wrlock(&catalog->lock);
    free(map_remove(&catalog->bitstreams, name));
    if (ids)
        map_put(&catalog->bitstreams, name, memcpy(xmalloc(sizeof *ids), ids, sizeof *ids));

    AUTO_VIEWS struct views views = collect_views(catalog, name);
    for (size_t i = 0; i < views.count; i++) {
        const struct catalog_view *view = views.items[i];

        for (size_t j = 0; j < view->count; j++) {
            if (mapping_lists_bitstream(view->mappings[j], name))
                put_joined(catalog, view->namespace,
                           mapping_join(view->mappings[j], &catalog->bitstreams));
        }
    }
    pthread_rwlock_unlock(&catalog->lock);
}

bool catalog_get_bitstream(struct catalog *catalog, const char *name, struct declared_ids *ids)
{
    pthread_rwlock_rdlock(&catalog->lock);
    const struct declared_ids *known = map_get(&catalog->bitstreams, name);

    if (known)
        *ids = *known;
    pthread_rwlock_unlock(&catalog->lock);
    return known != NULL;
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
    return view ? view : empty_view(catalog, namespace);
}
