/*
 * The KernelTunings of every namespace, by the functions that they name. Thread-safe.
 *
 * A namespace's share goes to its oldest, so every catalog agrees on them whatever the order of
 * its news, and a new object displaces none. Of the others only outlines are kept.
 */
#pragma once

#include <kubefpga/tuning/tuning.h>

struct tuning_catalog;

struct tuning_catalog *tuning_catalog_new(void);
void tuning_catalog_free(struct tuning_catalog *catalog);
DEFINE_CLEANUP(struct tuning_catalog *, tuning_catalog_free)

/* Takes over the caller's reference, and replaces any of the same name. */
void tuning_catalog_put(struct tuning_catalog *catalog, const char *namespace,
                        struct tuning *tuning);

/* Does nothing where there is none. */
void tuning_catalog_remove(struct tuning_catalog *catalog, const char *namespace, const char *name);

/* A reference to the one of that name, which may be an outline, or NULL. */
struct tuning *tuning_catalog_find(struct tuning_catalog *catalog, const char *namespace,
                                   const char *name, bool *is_left_out);

/* A reference to an outline that is within the share, and so should be put whole; or NULL. */
struct tuning *tuning_catalog_missing(struct tuning_catalog *catalog, const char *namespace);

/* Adds those that name the function, invalid ones included. Allocates nothing. */
void tuning_catalog_select(struct tuning_catalog *catalog, const char *namespace,
                           const char *function, struct tuning_selection *selection);
