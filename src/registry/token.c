#include "token.h"

#include <kubefpga/base/text.h>

#include <curl/curl.h>
#include <strings.h>

enum {
    MAX_ANSWER_BYTES = 256 << 10,
};

static void add_parameter(struct buffer *query, const char *name, const char *value)
{
    char *escaped = curl_easy_escape(NULL, value, 0);

    buffer_printf(query, "%s%s=%s", query->length > 0 ? "&" : "", name, escaped ?: "");
    curl_free(escaped);
}

/* A query for a GET, or with an identity token the form for a POST. The caller frees it. */
static char *describe_wish(const struct reference *reference, const struct challenge *challenge,
                           const char *identity_token)
{
    AUTO_FREE char *scopes = challenge->scope ? xstrdup(challenge->scope)
                                              : xasprintf("repository:%s:pull", reference->path);
    struct buffer query = { 0 };

    if (challenge->service)
        add_parameter(&query, "service", challenge->service);
    if (identity_token) {
        add_parameter(&query, "scope", scopes);
        add_parameter(&query, "grant_type", "refresh_token");
        add_parameter(&query, "refresh_token", identity_token);
        add_parameter(&query, "client_id", "kubefpga");
    } else {
        for (char *rest = scopes; rest;)
            add_parameter(&query, "scope", strsep(&rest, " "));
    }
    return buffer_take(&query);
}

static int read_token(const struct buffer *body, char **authorization, struct error *err)
{
    json_auto_t *answer = json_loadb(buffer_text(body), body->length, 0, NULL);
    const char *token = JSON_TEXT_AT(answer, "token");

    token = token[0] ? token : JSON_TEXT_AT(answer, "access_token");
    /* A line break would begin a header of the server's choosing. */
    if (!token[0] || strpbrk(token, "\r\n"))
        return error_set_code(err, DOWNLOAD_FAILED, "the registry's token server sent no token");
    *authorization = xasprintf("Bearer %s", token);
    return 1;
}

int token_get(const struct repository *repository, const struct challenge *challenge,
              const struct login *login, char **authorization, struct error *err)
{
    const char *realm = challenge->realm;

    if (!realm)
        return error_set_code(err, DOWNLOAD_FAILED, "the registry names no token server");
    if (!repository->reference.is_plain && strncasecmp(realm, "https://", strlen("https://")) != 0)
        return error_set_code(err, DOWNLOAD_FAILED,
                              "the registry has HTTPS but names a token server without, to which "
                              "nothing is sent");

    const char *identity_token = login ? login->identity_token : NULL;
    AUTO_FREE char *wish = describe_wish(&repository->reference, challenge, identity_token);
    AUTO_FREE char *url = xasprintf("%s%c%s", realm, strchr(realm, '?') ? '&' : '?', wish);
    AUTO_FREE char *basic =
        login && !identity_token ? http_basic_authorization(login->user_and_password) : NULL;
    const struct http_request request = {
        .url = identity_token ? realm : url,
        .accept = "application/json",
        .authorization = basic,
        .form = identity_token ? wish : NULL,
        .max_bytes = MAX_ANSWER_BYTES,
    };
    AUTO_HTTP_ANSWER struct http_answer answer = { 0 };

    if (http_fetch(repository->client, &request, &answer, err) == 0)
        return read_token(&answer.body, authorization, err);
    /* OAuth answers a bad refresh token with 400. */
    if (answer.status == HTTP_UNAUTHORIZED || answer.status == HTTP_FORBIDDEN ||
        (answer.status == HTTP_BAD_REQUEST && identity_token))
        return 0;
    return error_wrap(err, "the registry's token");
}
