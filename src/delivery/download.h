/* Streams a URL into a file. Thread-safe, once a kube_client has set up libcurl. */
#pragma once

#include <kubefpga/delivery/delivery.h>

struct download {
    const struct delivery_options *options;
    const char *url;
    int fd;
    const char *destination; /* what messages call the file */
    const _Atomic bool *cancelled;
    _Atomic int64_t *received; /* grows with the file */
};

/* Beside these, an error's code is the errno of a failed write. */
enum download_failure {
    DOWNLOAD_FAILED = -1,
    DOWNLOAD_STALLED = -2,
    DOWNLOAD_TOO_LARGE = -3,
    DOWNLOAD_CANCELLED = -4,
};

/*
 * Gives the digest of what it wrote. An error names the server but no more of the URL, and reads
 * the same each time for the same fault, so that a status that holds it comes to rest.
 */
int download_run(const struct download *download, char sha256[BITSTREAM_DIGEST_SIZE],
                 struct error *err);

/* Finds a CA file that is unusable before any download needs it. */
int download_check_options(const struct delivery_options *options, struct error *err);
