#include <kubefpga/bitstream/bitstream.h>

#include "formats.h"

#include <kubefpga/base/text.h>

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/sha.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* What is commonly mistaken for a bitstream. */
static const struct {
    const char *prefix;
    const char *explanation;
} lookalikes[] = {
    { "version https://git-lfs.", "it is a Git LFS pointer, not the bitstream; run git lfs pull" },
    { "xclbin2", "it is an AMD xclbin, and only Intel's GBS and AOCX files are supported" },
    { "\x1f\x8b", "it is compressed with gzip; unpack it first" },
};

static int parse_id(const char *text, char *id, size_t size, const char *lengths, struct error *err)
{
    char digits[BITSTREAM_STORE_ID_SIZE] = "";
    size_t count = 0;

    for (const char *next = text; *next; next++) {
        if (*next == '-')
            continue;
        if (!isxdigit((unsigned char)*next))
            return error_set(err, "\"%.64s\" is not hex: an ID has %s hex digits", text, lengths);
        if (count < size - 1)
            digits[count] = (char)tolower((unsigned char)*next);
        count++;
    }
    if (count != BITSTREAM_ID_SIZE - 1 && count != size - 1)
        return error_set(err, "\"%.64s\" has %zu hex digits, not %s", text, count, lengths);
    text_copy(id, size, digits);
    return 0;
}

int bitstream_id_parse(const char *text, char id[BITSTREAM_ID_SIZE], struct error *err)
{
    return parse_id(text, id, BITSTREAM_ID_SIZE, "32", err);
}

int bitstream_store_id_parse(const char *text, char id[BITSTREAM_STORE_ID_SIZE], struct error *err)
{
    return parse_id(text, id, BITSTREAM_STORE_ID_SIZE, "32 or 40", err);
}

uint8_t *pages_allocate(size_t size, struct error *err)
{
    /* cppcheck-suppress invalidFunctionArg ; an anonymous mapping has no descriptor */
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pages == MAP_FAILED) {
        error_set_errno(err, "allocate %zu bytes", size);
        return NULL;
    }
    return pages;
}

void pages_free(const uint8_t *pages, size_t size)
{
    if (pages)
        munmap((void *)pages, size);
}

static int64_t nanoseconds(struct timespec time)
{
    /* Unsigned, since a file may be dated past what fits; only equality matters. */
    return (int64_t)((uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec);
}

struct bitstream_identity bitstream_identity_of(const struct stat *status)
{
    return (struct bitstream_identity){
        .device = status->st_dev,
        .inode = status->st_ino,
        .size = status->st_size,
        .modified_ns = nanoseconds(status->st_mtim),
        .changed_ns = nanoseconds(status->st_ctim),
    };
}

bool bitstream_identity_equal(const struct bitstream_identity *a,
                              const struct bitstream_identity *b)
{
    return a->device == b->device && a->inode == b->inode && a->size == b->size &&
           a->modified_ns == b->modified_ns && a->changed_ns == b->changed_ns;
}

size_t extent_read(struct extent extent, size_t at, void *to, size_t size)
{
    struct source *source = extent.source;
    size_t wanted = at < extent.size ? MIN(size, extent.size - at) : 0;
    size_t total = 0;

    if (wanted > 0 && source->copy) {
        memcpy(to, source->copy + extent.offset + at, wanted);
        return wanted;
    }
    while (total < wanted) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(source->fd, (uint8_t *)to + total, wanted - total,
                                               (off_t)(extent.offset + at + total)));

        if (got < 0)
            source->error_number = errno;
        if (got <= 0)
            break;
        total += (size_t)got;
    }
    return total;
}

static int measure_file(int fd, size_t max_size, struct bitstream *bitstream, struct error *err)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return error_set_errno(err, "read");
    if (!S_ISREG(status.st_mode))
        return error_set(err, "it is not a regular file");
    if (status.st_size == 0)
        return error_set(err, "the file is empty");
    if ((uintmax_t)status.st_size > max_size)
        return error_set_code(err, EFBIG,
                              "the file has %jd bytes, which is over the limit of %zu MiB",
                              (intmax_t)status.st_size, max_size >> 20);
    bitstream->file_size = (size_t)status.st_size;
    bitstream->identity = bitstream_identity_of(&status);
    return 0;
}

static int survey(struct extent file, size_t max_size, struct bitstream *bitstream,
                  struct error *err)
{
    AUTO_FREE uint8_t *start = xcalloc(1, GBS_HEAD_SIZE);
    struct bytes head = { start, MIN(file.size, GBS_HEAD_SIZE) };

    extent_read(file, 0, start, head.size);
    bitstream->format = gbs_recognise(head) ? BITSTREAM_GBS : BITSTREAM_AOCX;
    if (bitstream->format == BITSTREAM_GBS)
        return gbs_survey(head, file.size, bitstream, err);
    if (aocx_recognise(head))
        return aocx_survey(file, max_size, bitstream, err);
    for (size_t i = 0; i < ARRAY_SIZE(lookalikes); i++) {
        const char *prefix = lookalikes[i].prefix;

        if (head.size >= strlen(prefix) && bytes_begin_like(head, prefix))
            return error_set(err, "%s", lookalikes[i].explanation);
    }
    return error_set(err, "it is neither a GBS nor an AOCX file");
}

static int refuse_as_changed(struct error *err)
{
    return error_set_code(err, EAGAIN, "the file changed while it was read; try again");
}

/* A mapping of the file would change with it, and raise SIGBUS once it was truncated. */
static int copy_file(struct extent file, struct bitstream *bitstream, struct error *err)
{
    uint8_t *bytes = pages_allocate(file.size, err);

    bitstream->file = bytes;
    if (!bytes)
        return -1;
    return extent_read(file, 0, bytes, file.size) == file.size ? 0 : refuse_as_changed(err);
}

static int check_reads(const struct source *source, const struct bitstream_identity *before,
                       struct error *err)
{
    struct stat status;

    errno = source->error_number;
    if (errno != 0 || fstat(source->fd, &status) < 0)
        return error_set_errno(err, "read");
    if (status.st_size != before->size || nanoseconds(status.st_mtim) != before->modified_ns)
        return refuse_as_changed(err);
    return 0;
}

static int read_file(int fd, size_t max_size, struct bitstream *bitstream, struct error *err)
{
    if (measure_file(fd, max_size, bitstream, err) < 0)
        return -1;

    struct source source = { .fd = fd };
    struct extent file = { &source, 0, bitstream->file_size };
    bool failed = survey(file, max_size, bitstream, err) < 0 || copy_file(file, bitstream, err) < 0;

    /* A read that went wrong looks like damage, so its error takes that one's place. */
    if (check_reads(&source, &bitstream->identity, err) < 0 || failed)
        return -1;

    struct bytes copy = { bitstream->file, bitstream->file_size };

    if (bitstream->format == BITSTREAM_AOCX)
        return aocx_parse(copy, bitstream, err);
    return gbs_parse(copy, bitstream, err);
}

static void digest_to_hex(const uint8_t *bytes, size_t size, char hex[BITSTREAM_DIGEST_SIZE])
{
    uint8_t digest[SHA256_DIGEST_LENGTH];

    SHA256(bytes, size, digest);
    text_hex_encode(digest, sizeof digest, hex);
}

void bitstream_file_sha256(const struct bitstream *bitstream, char hex[BITSTREAM_DIGEST_SIZE])
{
    digest_to_hex(bitstream->file, bitstream->file_size, hex);
}

struct bitstream *bitstream_open_fd(int fd, const char *name, size_t max_size, struct error *err)
{
    AUTO(bitstream_close) struct bitstream *bitstream = xcalloc(1, sizeof *bitstream);

    if (read_file(fd, max_size, bitstream, err) < 0) {
        error_wrap(err, "%s", name);
        return NULL;
    }
    digest_to_hex(bitstream->payload, bitstream->payload_size, bitstream->payload_sha256);
    return STEAL(bitstream);
}

struct bitstream *bitstream_open(const char *path, struct error *err)
{
    /* Without O_NONBLOCK, a FIFO would hang here before it could be refused. */
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd < 0) {
        error_set_errno(err, "open %s", path);
        return NULL;
    }
    return bitstream_open_fd(fd, path, BITSTREAM_MAX_SIZE, err);
}

void bitstream_close(struct bitstream *bitstream)
{
    if (!bitstream)
        return;
    pages_free(bitstream->file, bitstream->file_size);
    pages_free(bitstream->inflated, bitstream->inflated_size);
    free(bitstream);
}

const char *bitstream_format_name(enum bitstream_format format)
{
    return format == BITSTREAM_AOCX ? "aocx" : "gbs";
}

bool bitstream_clock_warning(const struct bitstream *bitstream, struct error *warning)
{
    AUTO_BUFFER struct buffer clocks = { 0 };

    if (bitstream->clock_high_mhz > 0)
        buffer_printf(&clocks, "high %g MHz", bitstream->clock_high_mhz);
    if (bitstream->clock_low_mhz > 0)
        buffer_printf(&clocks, "%slow %g MHz", clocks.length ? ", " : "", bitstream->clock_low_mhz);
    if (clocks.length == 0)
        return false;
    error_set(warning,
              "bitstream %s asks for user clocks (%s), which kubefpga does not set: they "
              "keep their last frequency. If the function uses them, set them with "
              "OPAE's userclk",
              bitstream->store_id, buffer_text(&clocks));
    return true;
}
