/* The KernelTunings of every namespace, by the functions that they name. Thread-safe. */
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

/* Adds those that name the function, invalid ones included. Allocates nothing. */
void tuning_catalog_select(struct tuning_catalog *catalog, const char *namespace,
                           const char *function, struct tuning_selection *selection);
