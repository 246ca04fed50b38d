/* Denials of names that a namespace does not map, which say what to ask for instead. */
#pragma once

#include <kubefpga/mapping/catalog.h>

/* `name` has its prefix. Returns -1, with the code RESOLVE_UNMAPPED. */
int advice_deny_unknown(const struct catalog_view *view, const char *name, struct error *denial);
