#include <kubefpga/bitstream/bitstream.h>

#include "formats.h"
#include "snapshot.h"

#include <kubefpga/base/text.h>

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    CHUNK_SIZE = 256 << 10,
};

DEFINE_CLEANUP(EVP_MD_CTX *, EVP_MD_CTX_free)

/* What is commonly mistaken for a bitstream. */
static const struct {
    const char *prefix;
    const char *explanation;
} lookalikes[] = {
    { "version https://git-lfs.", "it is a Git LFS pointer, not the bitstream; run git lfs pull" },
    { "xclbin0", "it is an xclbin in the format from before 2017, which no driver loads any more" },
    { "\x1f\x8b", "it is compressed with gzip; unpack it first" },
};

/* An ID has 32 digits, or `other_count`. */
static int parse_id(const char *text, char *id, size_t other_count, struct error *err)
{
    const size_t usual_count = BITSTREAM_ID_SIZE - 1;
    char digits[BITSTREAM_STORE_ID_SIZE] = "";
    char counts[32] = "32";
    size_t count = 0;

    if (other_count != usual_count)
        snprintf(counts, sizeof counts, "32 or %zu", other_count);
    for (const char *next = text; *next; next++) {
        if (*next == '-')
            continue;
        if (!isxdigit((unsigned char)*next))
            return error_set(err, "\"%.64s\" is not hex: an ID has %s hex digits", text, counts);
        if (count < sizeof digits - 1)
            digits[count] = (char)tolower((unsigned char)*next);
        count++;
    }
    if (count != usual_count && count != other_count)
        return error_set(err, "\"%.64s\" has %zu hex digits, not %s", text, count, counts);
    memcpy(id, digits, count + 1);
    return 0;
}

int bitstream_id_parse(const char *text, char id[BITSTREAM_ID_SIZE], struct error *err)
{
    return parse_id(text, id, BITSTREAM_ID_SIZE - 1, err);
}

int bitstream_interface_id_parse(const char *text, char id[BITSTREAM_ID_SIZE], struct error *err)
{
    return parse_id(text, id, BITSTREAM_TIMESTAMP_DIGITS, err);
}

int bitstream_store_id_parse(const char *text, char id[BITSTREAM_STORE_ID_SIZE], struct error *err)
{
    return parse_id(text, id, BITSTREAM_STORE_ID_SIZE - 1, err);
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
    if (gbs_recognise(head)) {
        bitstream->format = BITSTREAM_GBS;
        return gbs_survey(head, file.size, bitstream, err);
    }
    if (aocx_recognise(head)) {
        bitstream->format = BITSTREAM_AOCX;
        return aocx_survey(file, max_size, bitstream, err);
    }
    if (xclbin_recognise(head)) {
        bitstream->format = BITSTREAM_XCLBIN;
        return xclbin_survey(head, file.size, err);
    }
    for (size_t i = 0; i < ARRAY_SIZE(lookalikes); i++) {
        const char *prefix = lookalikes[i].prefix;

        if (head.size >= strlen(prefix) && bytes_begin_like(head, prefix))
            return error_set(err, "%s", lookalikes[i].explanation);
    }
    return error_set(err, "it is neither a GBS nor an AOCX file, nor an xclbin");
}

static int refuse_as_changed(struct error *err)
{
    return error_set_code(err, EAGAIN, "the file changed while it was read; try again");
}

/* A mapping of the file itself would change with it, and raise SIGBUS once it was truncated. */
static int copy_file(struct extent file, const char *folder, struct bitstream *bitstream,
                     struct error *err)
{
    AUTO_SNAPSHOT struct snapshot copy = SNAPSHOT_NONE;
    AUTO_FREE uint8_t *chunk = xmalloc(CHUNK_SIZE);

    if (snapshot_begin(&copy, folder, file.size, err) < 0)
        return -1;
    bitstream->file = copy.bytes;
    for (size_t at = 0; at < file.size; at += CHUNK_SIZE) {
        size_t size = MIN(CHUNK_SIZE, file.size - at);

        if (extent_read(file, at, chunk, size) != size)
            return refuse_as_changed(err);
        if (snapshot_append(&copy, chunk, size, err) < 0)
            return -1;
    }
    return 0;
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

static int read_file(int fd, const char *folder, size_t max_size, struct bitstream *bitstream,
                     struct error *err)
{
    if (measure_file(fd, max_size, bitstream, err) < 0)
        return -1;

    struct source source = { .fd = fd };
    struct extent file = { &source, 0, bitstream->file_size };
    bool failed =
        survey(file, max_size, bitstream, err) < 0 || copy_file(file, folder, bitstream, err) < 0;

    /* A read that went wrong looks like damage, so its error takes that one's place. */
    if (check_reads(&source, &bitstream->identity, err) < 0 || failed)
        return -1;

    struct bytes copy = { bitstream->file, bitstream->file_size };

    if (bitstream->format == BITSTREAM_AOCX)
        return aocx_parse(copy, folder, bitstream, err);
    if (bitstream->format == BITSTREAM_XCLBIN)
        return xclbin_parse(copy, bitstream, err);
    return gbs_parse(copy, bitstream, err);
}

void bitstream_sha256(const void *bytes, size_t size, char hex[BITSTREAM_DIGEST_SIZE])
{
    uint8_t digest[SHA256_DIGEST_LENGTH];

    SHA256(bytes, size, digest);
    text_hex_encode(digest, sizeof digest, hex);
}

int bitstream_sha256_fd(int fd, char hex[BITSTREAM_DIGEST_SIZE], struct error *err)
{
    AUTO(EVP_MD_CTX_free) EVP_MD_CTX *context = EVP_MD_CTX_new();
    AUTO_FREE uint8_t *chunk = xmalloc(CHUNK_SIZE);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    ssize_t got;

    if (!context || !EVP_DigestInit_ex(context, EVP_sha256(), NULL))
        return error_set(err, "OpenSSL has no SHA-256");
    for (off_t at = 0; (got = TEMP_FAILURE_RETRY(pread(fd, chunk, CHUNK_SIZE, at))) > 0; at += got)
        EVP_DigestUpdate(context, chunk, (size_t)got);
    if (got < 0)
        return error_set_errno(err, "read");
    EVP_DigestFinal_ex(context, digest, NULL);
    text_hex_encode(digest, sizeof digest, hex);
    return 0;
}

void bitstream_file_sha256(const struct bitstream *bitstream, char hex[BITSTREAM_DIGEST_SIZE])
{
    bitstream_sha256(bitstream->file, bitstream->file_size, hex);
}

struct bitstream *bitstream_open_fd(int fd, const char *name, const char *folder, size_t max_size,
                                    struct error *err)
{
    AUTO(bitstream_close) struct bitstream *bitstream = xcalloc(1, sizeof *bitstream);

    if (read_file(fd, folder, max_size, bitstream, err) < 0) {
        error_wrap(err, "%s", name);
        return NULL;
    }
    bitstream_sha256(bitstream->payload, bitstream->payload_size, bitstream->payload_sha256);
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

    AUTO_FREE char *copy = xstrdup(path);

    return bitstream_open_fd(fd, path, dirname(copy), BITSTREAM_MAX_SIZE, err);
}

void bitstream_close(struct bitstream *bitstream)
{
    if (!bitstream)
        return;
    snapshot_free(bitstream->file, bitstream->file_size);
    snapshot_free(bitstream->inflated, bitstream->inflated_size);
    xclbin_free(bitstream->xclbin);
    free(bitstream);
}

const char *bitstream_format_name(enum bitstream_format format)
{
    static const char *const names[BITSTREAM_FORMAT_COUNT] = {
        [BITSTREAM_GBS] = "gbs",
        [BITSTREAM_AOCX] = "aocx",
        [BITSTREAM_XCLBIN] = "xclbin",
    };

    return names[format];
}
