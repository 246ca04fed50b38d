/* The mappings of every namespace. All functions are thread-safe. */
#pragma once

#include <kubefpga/mapping/mapping.h>

struct catalog;

/* One namespace at one moment. It never changes, and holding it blocks nobody. */
struct catalog_view {
    _Atomic unsigned references; /* private */
    enum shell_access shells;
    size_t count;
    size_t usable_count;
    struct mapping **mappings; /* by name, then kind; invalid ones included */
    char namespace[];
};

struct catalog *catalog_new(void);
void catalog_free(struct catalog *catalog);
DEFINE_CLEANUP(struct catalog *, catalog_free)

/* Call it while the catalog is empty, and before another thread has it. */
void catalog_set_shell_policy(struct catalog *catalog, struct shell_policy policy);
struct shell_policy catalog_shell_policy(const struct catalog *catalog);

/*
 * Takes over the caller's reference, and replaces any mapping of the same kind and name. Views show
 * an FpgaFunction joined with the catalog's Bitstreams, whichever of them came first.
 */
void catalog_put(struct catalog *catalog, const char *namespace, struct mapping *mapping);

/* Does nothing where there is no such mapping. */
void catalog_remove(struct catalog *catalog, const char *namespace, enum mapping_kind kind,
                    const char *name);

/* Says which function the Bitstream of this name declares; with NULL, that there is none. */
void catalog_set_bitstream(struct catalog *catalog, const char *name,
                           const struct declared_ids *ids);
bool catalog_get_bitstream(struct catalog *catalog, const char *name, struct declared_ids *ids);

/* Visits the view of each namespace that has a mapping, as of one moment. */
typedef void catalog_visitor(const struct catalog_view *view, void *context);
void catalog_each(struct catalog *catalog, catalog_visitor *visit, void *context);

/* Never NULL; the caller releases it, and may do so after the catalog is freed. */
struct catalog_view *catalog_view(struct catalog *catalog, const char *namespace);
void catalog_view_release(struct catalog_view *view);
DEFINE_CLEANUP(struct catalog_view *, catalog_view_release)

/* Borrowed from the view, or NULL. The mapping may be invalid. */
const struct mapping *catalog_view_find(const struct catalog_view *view, enum mapping_kind kind,
                                        const char *name);

/* The same for any kind. */
const struct mapping *catalog_view_find_name(const struct catalog_view *view, const char *name);

/* The same, or else that of a shell, if the namespace may have those. The caller releases it. */
struct mapping *catalog_view_get(const struct catalog_view *view, const char *name);

/* A mapping of another kind that has its name too, or NULL. */
const struct mapping *catalog_view_namesake(const struct catalog_view *view,
                                            const struct mapping *mapping);

/* False if the mapping is invalid, or has a namesake. */
bool catalog_view_is_usable(const struct catalog_view *view, const struct mapping *mapping);

/* The alphabetically first usable mapping with this mode and these IDs, or NULL. */
const struct mapping *catalog_view_match(const struct catalog_view *view, enum mapping_mode mode,
                                         const char *interface_id, const char *afu_id);

/* Whether the namespace has a usable FpgaRegion for the interface. */
bool catalog_view_has_region(const struct catalog_view *view, const char *interface_id);
