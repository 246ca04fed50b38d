/* One request and its answer, through libcurl. */
#pragma once

#include "hop.h"

#include <kubefpga/http/http.h>

#include <curl/curl.h>

enum {
    /* A server that sends less than this within the timeout has stalled. */
    TRANSFER_PROGRESS_BYTES = 64 << 10,
};

struct transfer {
    const struct http_client *client;
    const struct http_request *request;
    const struct hop *hop;
    bool verbatim; /* it takes any type, and undoes no Content-Encoding */

    /* What came of it. */
    struct http_answer *answer;
    char *redirect; /* the caller frees it */
    int64_t retry_after_s;
    bool try_verbatim;  /* it has failed, and written nothing, for not being so */
    bool range_refused; /* it has failed, and written nothing, for resuming */

    /* Private. */
    CURL *easy;
    int64_t offset;     /* that was asked for */
    int64_t size;       /* of the body so far, with what was there before */
    int64_t whole_size; /* as a Content-Range gives it, or 0 */
    int64_t received;
    int64_t deadline_ms;
    struct error fault; /* for which we broke it off */
};

/* Fails where no answer came, or a body broke off. Any status is for the caller to judge. */
int transfer_run(struct transfer *transfer, struct error *err);
