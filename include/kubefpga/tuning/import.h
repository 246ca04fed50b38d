/* Gathers the fastest parameter sets from the JSON files of CLBlast's tuners. Pure. */
#pragma once

#include <kubefpga/tuning/entry.h>

struct tuning_import;

struct tuning_import *tuning_import_new(void);
void tuning_import_free(struct tuning_import *import);
DEFINE_CLEANUP(struct tuning_import *, tuning_import_free)

/* Adds one file's bytes. Errors start with its name, and the line where there is one. */
int tuning_import_add(struct tuning_import *import, const char *name, const char *bytes,
                      size_t length, struct error *err);

/* A new array of entries, by key. NULL if a kernel lacks one of its stages. */
json_t *tuning_import_entries(const struct tuning_import *import, struct error *err);

/* An array of sentences for the user. Borrowed. */
const json_t *tuning_import_warnings(const struct tuning_import *import);
