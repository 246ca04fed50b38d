/* "Did you mean": the name that a misspelt one most likely stands for. */
#pragma once

#include <kubefpga/mapping/catalog.h>

/*
 * The usable mapping at the least edit distance, and of equal ones the first; NULL where none is
 * usable. The work is bounded, so among very many names one that is far from all gets a guess.
 */
const struct mapping *nearest_mapping(const struct catalog_view *view, const char *name);
