/* Memory for whole bitstreams. Unlike malloc's, it always returns to the kernel when freed. */
#pragma once

#include <kubefpga/base/error.h>

/* `size` is not 0. Returns NULL on failure. */
uint8_t *pages_allocate(size_t size, struct error *err);
void pages_free(const uint8_t *pages, size_t size);
