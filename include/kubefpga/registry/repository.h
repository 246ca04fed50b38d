/* A client of one repository in an OCI registry, which logs in when asked to. Not thread-safe. */
#pragma once

#include <kubefpga/http/http.h>
#include <kubefpga/registry/logins.h>

enum {
    REPOSITORY_SMALL_BLOB_BYTES = 256 << 10,
};

struct repository {
    struct reference reference;
    struct http_client *client;
    const struct login_source *login_source;

    /* Private. */
    struct logins logins;
    bool has_read_logins;
    char *authorization; /* the last that was tried */
};

/* Borrows the client and the source, and makes no request. Start from `{ 0 }`. */
int repository_open(struct repository *repository, const char *url, struct http_client *client,
                    const struct login_source *login_source, struct error *err);
void repository_close(struct repository *repository);
#define AUTO_REPOSITORY __attribute__((cleanup(repository_close)))

/* As http_fetch(), for a URL such as "manifests/v1", which is below the repository's. */
int repository_fetch(struct repository *repository, struct http_request request,
                     struct http_answer *answer, struct error *err);

/*
 * These three return 1 where the registry has it and 0 where it does not, which `err` then says,
 * or else -1. A manifest's `name` is a tag or a digest. What has a digest is checked against it.
 */
int repository_get_manifest(struct repository *repository, const char *name, struct buffer *body,
                            struct error *err);
int repository_get_small_blob(struct repository *repository, const char *digest,
                              struct buffer *body, struct error *err);
/* Checking this one's digest is left to the caller. */
int repository_download_blob(struct repository *repository, const char *sha256, int64_t max_bytes,
                             struct http_file *file, struct error *err);
