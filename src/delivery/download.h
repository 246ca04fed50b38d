/* Gets what a declaration names, from a web server or a registry. Thread-safe. */
#pragma once

#include <kubefpga/delivery/delivery.h>
#include <kubefpga/http/http.h>

struct download {
    const struct delivery_options *options;
    const char *url;
    const char *sha256;
    const _Atomic bool *cancelled;
    _Atomic int64_t *received; /* grows with the file */

    int64_t retry_after_ms; /* out: after a failure, how long the server wants to be left alone */
};

/* An error's code is a download_failure, or the errno of a failed write. */

/* Completes the file, which may hold a beginning, and checks its digest. */
int download_file(struct download *download, struct http_file *file, struct error *err);

/* From a registry, as cosign_gather(). *proof may stay NULL after a failure. */
int download_proof(struct download *download, json_t **proof, struct error *err);

/* Finds a CA file that is unusable before any download needs it. */
int download_check_options(const struct delivery_options *options, struct error *err);
