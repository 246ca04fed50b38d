/* The parsers. They fill in a zeroed bitstream, whose payload may then point into the bytes. */
#pragma once

#include <kubefpga/bitstream/bitstream.h>

#include <string.h>

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* Also true for a file that ends within the prefix, so that it is called truncated. */
static inline bool bytes_begin_like(struct bytes bytes, const char *prefix)
{
    size_t length = strlen(prefix);

    return memcmp(bytes.data, prefix, bytes.size < length ? bytes.size : length) == 0;
}

/* Memory that, unlike malloc's, always returns to the kernel. `size` is not 0. NULL on failure. */
uint8_t *pages_allocate(size_t size, struct error *err);
void pages_free(const uint8_t *pages, size_t size);

bool gbs_recognise(struct bytes file);
int gbs_parse(struct bytes file, struct bitstream *bitstream, struct error *err);

/* Also where it fails, the caller frees bitstream->inflated with pages_free(). */
bool aocx_recognise(struct bytes file);
int aocx_parse(struct bytes file, struct bitstream *bitstream, struct error *err);
