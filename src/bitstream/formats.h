/*
 * The parsers. Each format is first surveyed, which reads only what it must of a file, so that a
 * large one that is no bitstream is not copied. Then a snapshot of all of it is parsed, and
 * the payload may point into that. Both steps fill in one bitstream, which begins zeroed.
 */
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

/* An open file, or a copy of it. */
struct source {
    const uint8_t *copy;
    int fd;           /* read where there is no copy */
    int error_number; /* of a read that has failed */
};

struct extent {
    struct source *source;
    size_t offset;
    size_t size;
};

/* Returns how much it has read: less than `size` at the extent's end, or on failure. */
size_t extent_read(struct extent extent, size_t at, void *to, size_t size);

enum {
    /* Enough for a GBS's header, its metadata and a signature block. */
    GBS_HEAD_SIZE = 66 * 1024,
};

bool gbs_recognise(struct bytes head);
/* `head` is the first GBS_HEAD_SIZE bytes of the file, or all of it. */
int gbs_survey(struct bytes head, size_t file_size, struct bitstream *bitstream, struct error *err);
int gbs_parse(struct bytes file, struct bitstream *bitstream, struct error *err);

bool aocx_recognise(struct bytes head);
/* The code is EFBIG where the GBS inside is over `max_size`. */
int aocx_survey(struct extent file, size_t max_size, struct bitstream *bitstream,
                struct error *err);
/* Makes bitstream->inflated, a snapshot in `folder`, which the caller frees also on failure. */
int aocx_parse(struct bytes file, const char *folder, struct bitstream *bitstream,
               struct error *err);

bool xclbin_recognise(struct bytes head);
int xclbin_survey(struct bytes head, size_t file_size, struct error *err);
/* Makes bitstream->xclbin, which the caller frees also on failure. */
int xclbin_parse(struct bytes file, struct bitstream *bitstream, struct error *err);
void xclbin_free(struct xclbin *xclbin);
