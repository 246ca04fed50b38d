#include <kubefpga/registry/repository.h>

#include "token.h"

#include <kubefpga/base/text.h>

#include <sys/param.h>

/* Without these, a registry hides an OCI manifest, and converts one of Docker's. */
#define MANIFEST_TYPES                                                                             \
    "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, "        \
    "application/vnd.docker.distribution.manifest.v2+json, "                                       \
    "application/vnd.docker.distribution.manifest.list.v2+json"

enum {
    MAX_MANIFEST_BYTES = 4 << 20,
};

int repository_open(struct repository *repository, const char *url, struct http_client *client,
                    const struct login_source *login_source, struct error *err)
{
    *repository = (struct repository){ .client = client, .login_source = login_source };
    if (reference_parse(url, &repository->reference, err) == 0)
        return 0;
    err->code = DOWNLOAD_FAILED;
    return -1;
}

void repository_close(struct repository *repository)
{
    logins_release(&repository->logins);
    free(repository->authorization);
}

/* A store that a redirect leads to must not be able to ask for our login. */
static bool is_refusal(const struct http_answer *answer)
{
    return !answer->from_elsewhere &&
           (answer->status == HTTP_UNAUTHORIZED || answer->status == HTTP_FORBIDDEN);
}

static int attempt(struct repository *repository, struct http_request request,
                   struct http_answer *answer, struct error *err)
{
    request.authorization = repository->authorization;
    return http_fetch(repository->client, &request, answer, err);
}

/* As token_get(), for either scheme. */
static int authorize(struct repository *repository, const struct challenge *challenge,
                     const struct login *login, struct error *err)
{
    free(STEAL(repository->authorization));
    if (challenge->scheme == CHALLENGE_BEARER)
        return token_get(repository, challenge, login, &repository->authorization, err);
    if (!login || !login->user_and_password)
        return 0;
    repository->authorization = http_basic_authorization(login->user_and_password);
    return 1;
}

static int explain_refusal(const struct repository *repository, struct error *err)
{
    const struct reference *reference = &repository->reference;
    const struct logins *logins = &repository->logins;
    bool is_users = repository->login_source->is_users;
    AUTO_BUFFER struct buffer why = { 0 };

    if (logins->count > 0)
        buffer_printf(&why, "refuses %s for %s, or has no such repository",
                      is_users ? "your login" : "the pull Secrets' login", reference->path);
    else
        buffer_printf(&why, "wants a login for %s, or has no such repository", reference->path);
    if (logins->problem.text[0])
        buffer_printf(&why, "; %s", logins->problem.text);
    else if (is_users)
        buffer_printf(&why, "; run docker login %s, or oras login", reference->host);
    else if (logins->count == 0)
        buffer_append_text(&why, "; no Secret of delivery.pullSecrets has one for it");
    return error_set_code(err, DOWNLOAD_FAILED, "the registry %s %s", reference->host, why.data);
}

/* Tries each login once, with a fresh token, since the last one may merely have expired. */
static int log_in(struct repository *repository, struct http_request request,
                  struct http_answer *answer, struct error *err)
{
    AUTO_CHALLENGE struct challenge challenge = challenge_parse(buffer_text(&answer->challenges));
    const struct logins *logins = &repository->logins;

    if (!repository->has_read_logins)
        logins_find(repository->login_source, &repository->reference, &repository->logins);
    repository->has_read_logins = true;

    /* Even a public repository wants a token. */
    for (size_t i = 0; i < MAX(logins->count, 1) && challenge.scheme != CHALLENGE_NONE; i++) {
        int granted =
            authorize(repository, &challenge, logins->count > 0 ? &logins->items[i] : NULL, err);

        if (granted < 0)
            return -1;
        if (granted && attempt(repository, request, answer, err) == 0)
            return 0;
        if (!is_refusal(answer))
            return -1;
    }
    return explain_refusal(repository, err);
}

/* Of the registry's error only the code: its message may vary, or repeat what we sent. */
static void add_detail(const struct http_answer *answer, struct error *err)
{
    json_auto_t *body = json_loadb(buffer_text(&answer->body), answer->body.length, 0, NULL);
    const char *code = JSON_TEXT_AT(json_array_get(JSON_AT(body, "errors"), 0), "code");
    const struct error cause = *err;

    if (answer->handshake_failed && !answer->from_elsewhere)
        error_set_code(err, cause.code, "%s; for a registry without TLS, write oci+http://",
                       cause.text);
    else if (answer->from_elsewhere && answer->status == HTTP_UNAUTHORIZED)
        error_set_code(err, cause.code, "%s, since no login follows a redirect", cause.text);
    /* A 429 must read the same while we keep away, and so have no body. */
    else if (answer->status != HTTP_TOO_MANY_REQUESTS && answer->status != HTTP_UNAVAILABLE &&
             text_matches(code, "^[A-Z_]{1,40}$"))
        error_set_code(err, cause.code, "%s (%s)", cause.text, code);
}

int repository_fetch(struct repository *repository, struct http_request request,
                     struct http_answer *answer, struct error *err)
{
    AUTO_FREE char *base = reference_api_url(&repository->reference);
    AUTO_FREE char *url = xasprintf("%s/%s", base, request.url);

    request.url = url;
    if (attempt(repository, request, answer, err) == 0)
        return 0;
    /* A long download may outlive several tokens. */
    for (int64_t size = -1; is_refusal(answer) && http_file_size(request.file) > size;) {
        size = http_file_size(request.file);
        if (log_in(repository, request, answer, err) == 0)
            return 0;
    }
    if (!is_refusal(answer))
        add_detail(answer, err);
    return -1;
}

static int get(struct repository *repository, const char *kind, const char *name,
               struct http_request request, struct buffer *body, struct error *err)
{
    AUTO_FREE char *url = xasprintf("%s/%s", kind, name);
    AUTO_HTTP_ANSWER struct http_answer answer = { 0 };
    char wanted[BITSTREAM_DIGEST_SIZE];
    char found[BITSTREAM_DIGEST_SIZE];

    request.url = url;
    if (repository_fetch(repository, request, &answer, err) < 0)
        return answer.status == HTTP_NOT_FOUND ? 0 : -1;
    if (!body)
        return 1;
    bitstream_sha256(buffer_text(&answer.body), answer.body.length, found);
    if (reference_parse_digest(name, wanted) && !text_equal(found, wanted))
        return error_set_code(err, DOWNLOAD_FAILED, "the registry %s sent something else for %s",
                              repository->reference.host, name);
    buffer_append(body, buffer_text(&answer.body), answer.body.length);
    return 1;
}

int repository_get_manifest(struct repository *repository, const char *name, struct buffer *body,
                            struct error *err)
{
    struct http_request request = { .accept = MANIFEST_TYPES, .max_bytes = MAX_MANIFEST_BYTES };

    return get(repository, "manifests", name, request, body, err);
}

int repository_get_small_blob(struct repository *repository, const char *digest,
                              struct buffer *body, struct error *err)
{
    struct http_request request = { .accept = "*/*", .max_bytes = REPOSITORY_SMALL_BLOB_BYTES };

    return get(repository, "blobs", digest, request, body, err);
}

int repository_download_blob(struct repository *repository, const char *sha256, int64_t max_bytes,
                             struct http_file *file, struct error *err)
{
    struct http_request request = { .accept = "*/*", .max_bytes = max_bytes, .file = file };
    AUTO_FREE char *digest = xasprintf("sha256:%s", sha256);

    return get(repository, "blobs", digest, request, NULL, err);
}
