/*
 * Fetches from servers that we do not trust. Thread-safe, once libcurl is set up.
 *
 * An error names the server but no more of the URL, and reads the same each time for the same
 * fault, so that a status that holds it comes to rest.
 */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/base/error.h>

/* Beside these, an error's code is the errno of a failed write. */
enum download_failure {
    DOWNLOAD_FAILED = -1,
    DOWNLOAD_STALLED = -2,
    DOWNLOAD_TOO_LARGE = -3,
    DOWNLOAD_CANCELLED = -4,
    DOWNLOAD_WRONG_DIGEST = -5,
    DOWNLOAD_WRONG_CONTENTS = -6,
};

enum http_status {
    HTTP_OK = 200,
    HTTP_PARTIAL_CONTENT = 206,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_NOT_ACCEPTABLE = 406,
    HTTP_UNSUPPORTED_MEDIA_TYPE = 415,
    HTTP_RANGE_NOT_SATISFIABLE = 416,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_NOT_IMPLEMENTED = 501,
    HTTP_UNAVAILABLE = 503,
};

/* What the requests of one task share. Each pointer may be NULL. */
struct http_client {
    const char *ca_file;               /* trusted beside the system's CAs */
    const char *credentials_directory; /* a file for each server */
    int64_t stall_ms;
    int64_t patience_ms; /* a Retry-After up to this is waited for, and a longer one fails */
    const _Atomic bool *cancelled;
    /* As a file grows by `added` bytes, to `size`. */
    void (*progress)(void *context, int64_t added, int64_t size);
    void (*waiting)(void *context, int64_t ms); /* before a Retry-After is waited for */
    void *context;

    int64_t retry_after_ms; /* out: what the server of the last request asked for, or 0 */
};

/* Where a download goes. What it holds already is taken for the beginning, and not fetched. */
struct http_file {
    int fd;
    const char *name; /* for messages */
    bool is_pieced;   /* out: it is from several answers, which may be of different files */
};

struct http_request {
    const char *url;
    const char *accept;        /* NULL for a file's bytes */
    const char *authorization; /* a header's value, for the URL's own origin alone; or NULL */
    const char *form;          /* makes it a POST, which follows no redirect; or NULL */
    int64_t max_bytes;
    struct http_file *file; /* without one, the body goes into the answer */
};

/* Start from `{ 0 }`. */
struct http_answer {
    long status;              /* 0 where none came */
    bool from_elsewhere;      /* a redirect led to another origin */
    bool handshake_failed;    /* as with a server that has no TLS */
    struct buffer body;       /* of a refusal, only the beginning */
    struct buffer challenges; /* each WWW-Authenticate, joined by commas */
    struct buffer links;      /* likewise each Link */
};

void http_answer_release(struct http_answer *answer);
#define AUTO_HTTP_ANSWER __attribute__((cleanup(http_answer_release)))

/*
 * Follows redirects, and resumes a file for as long as that makes headway. Fails unless the whole
 * body came. `answer` is replaced, also then.
 */
int http_fetch(struct http_client *client, const struct http_request *request,
               struct http_answer *answer, struct error *err);

/* 0 for NULL. */
int64_t http_file_size(const struct http_file *file);

/* Empties it, so that the next fetch begins anew. */
int http_file_clear(struct http_file *file, struct error *err);

/* The value of an Authorization header for "USER:PASSWORD". The caller frees it. */
char *http_basic_authorization(const char *user_and_password);

/* Finds a CA file that is unusable before any request needs it. */
int http_check_ca_file(const char *path, struct error *err);
