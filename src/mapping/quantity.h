/* Kubernetes quantities, as far as they count devices. */
#pragma once

#include <kubefpga/base/memory.h>

#include <jansson.h>

enum {
    QUANTITY_CEILING = 1000000000
};

/*
 * Takes a JSON number, or a string such as "2", "2000m", "1k" or "1e3". False unless it is a
 * whole number that is not negative. Anything above QUANTITY_CEILING gives QUANTITY_CEILING.
 */
bool quantity_read_count(const json_t *value, unsigned *count);
