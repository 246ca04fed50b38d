/*
 * GBS, AOCX and xclbin files, recognised by their contents.
 *
 * An opened bitstream is a private copy of the file. Whatever happens to the file afterwards, the
 * bytes that were checked are the bytes that get loaded or installed. It never changes, so threads
 * may share it. The copy is a file with no name beside the original, or else in memory.
 */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/base/error.h>

#include <sys/stat.h>

enum {
    BITSTREAM_MAX_SIZE = 1 << 30, /* of a file, and of what an AOCX inflates to */
    BITSTREAM_DIGEST_SIZE = 64 + 1,
    BITSTREAM_ID_SIZE = 32 + 1,       /* an interface ID or an AFU ID */
    BITSTREAM_STORE_ID_SIZE = 40 + 1, /* an AFU ID or an AOCX hash */
    BITSTREAM_TIMESTAMP_DIGITS = 16,  /* of the interface ID of an old Alveo shell */
};

enum bitstream_format {
    BITSTREAM_GBS,
    BITSTREAM_AOCX,
    BITSTREAM_XCLBIN,
    BITSTREAM_FORMAT_COUNT,
};

/* Differs once a file has been replaced or written to. */
struct bitstream_identity {
    uint64_t device;
    uint64_t inode;
    int64_t size;
    int64_t modified_ns;
    int64_t changed_ns;
};

struct bitstream {
    enum bitstream_format format;
    char interface_id[BITSTREAM_ID_SIZE];
    char afu_id[BITSTREAM_ID_SIZE];         /* what the port reads back after a load */
    char store_id[BITSTREAM_STORE_ID_SIZE]; /* the AFU ID, or the hash of an AOCX */
    char name[128];                         /* the accelerator's; may be "" */
    char board[128];                        /* an AOCX's; else "" */
    bool has_signature_block;               /* from PACSign; only the card can verify it */

    /* The fastest user clocks that it may run at; 0 for none. */
    double clock_high_mhz;
    double clock_low_mhz;

    const uint8_t *payload; /* what the driver gets */
    size_t payload_size;
    char payload_sha256[BITSTREAM_DIGEST_SIZE];

    const uint8_t *file; /* all of the file's bytes */
    size_t file_size;
    struct bitstream_identity identity;

    struct xclbin *xclbin; /* NULL for the other formats; see xclbin.h */

    /* Private: the GBS inside an AOCX. */
    const uint8_t *inflated;
    size_t inflated_size;
};

/* These take dashes and upper case, and give lower-case hex digits alone, as sysfs does. */
int bitstream_id_parse(const char *text, char id[BITSTREAM_ID_SIZE], struct error *err);
int bitstream_interface_id_parse(const char *text, char id[BITSTREAM_ID_SIZE], struct error *err);
int bitstream_store_id_parse(const char *text, char id[BITSTREAM_STORE_ID_SIZE], struct error *err);

/*
 * Returns NULL on failure. The error names the path; its code is 0 for bad contents, EFBIG for a
 * file that is too large or inflates to too much, or else an errno.
 */
struct bitstream *bitstream_open(const char *path, struct error *err);

/* The same for an open file in `folder`, which messages call `name`. The limit may be lower. */
struct bitstream *bitstream_open_fd(int fd, const char *name, const char *folder, size_t max_size,
                                    struct error *err);

void bitstream_close(struct bitstream *bitstream);
DEFINE_CLEANUP(struct bitstream *, bitstream_close)

/*
 * A well-formed xclbin may still be one that no card can run, such as a build for an emulator. The
 * text then says what it was built for.
 */
int bitstream_check_loadable(const struct bitstream *bitstream, struct error *err);

/* The digest of the whole file, as sha256sum prints it. It is computed at each call. */
void bitstream_file_sha256(const struct bitstream *bitstream, char hex[BITSTREAM_DIGEST_SIZE]);

/* The same of any bytes, and of any open file, which is read piece by piece. */
void bitstream_sha256(const void *bytes, size_t size, char hex[BITSTREAM_DIGEST_SIZE]);
int bitstream_sha256_fd(int fd, char hex[BITSTREAM_DIGEST_SIZE], struct error *err);

/* "gbs", "aocx" or "xclbin", which is also the extension in the store. */
const char *bitstream_format_name(enum bitstream_format format);

struct bitstream_identity bitstream_identity_of(const struct stat *status);
bool bitstream_identity_equal(const struct bitstream_identity *a,
                              const struct bitstream_identity *b);

/* Appends what a GBS has before its payload, from the description's IDs, name and clocks. */
void gbs_append_header(const struct bitstream *description, struct buffer *out);
