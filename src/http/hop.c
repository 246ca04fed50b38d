#include "hop.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>
#include <kubefpga/http/http.h>

#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>

enum {
    MAX_CREDENTIAL_BYTES = 16 << 10
};

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)

/* NULL where the URL has none. The caller frees it. */
static char *url_part(CURLU *url, CURLUPart which, unsigned flags)
{
    char *part = NULL;

    if (curl_url_get(url, which, &part, flags) != CURLUE_OK)
        return NULL;

    char *copy = xstrdup(part);
    curl_free(part);
    return copy;
}

char *http_basic_authorization(const char *user_and_password)
{
    struct buffer value = { 0 };

    buffer_append_text(&value, "Basic ");
    text_base64_encode(user_and_password, strlen(user_and_password), &value);
    return buffer_take(&value);
}

static char *basic_authorization(const char *user_and_password)
{
    AUTO_FREE char *value = http_basic_authorization(user_and_password);

    return xasprintf("Authorization: %s", value);
}

/* Removes the user part from the URL, so that libcurl cannot carry it into a redirect. */
static char *take_user_part(CURLU *url)
{
    AUTO_FREE char *user = url_part(url, CURLUPART_USER, CURLU_URLDECODE);
    AUTO_FREE char *password = url_part(url, CURLUPART_PASSWORD, CURLU_URLDECODE);
    AUTO_FREE char *both = xasprintf("%s:%s", user ?: "", password ?: "");

    curl_url_set(url, CURLUPART_USER, NULL, 0);
    curl_url_set(url, CURLUPART_PASSWORD, NULL, 0);
    return user || password ? basic_authorization(both) : NULL;
}

static int parse_credentials(char *text, char **authorization, struct error *err)
{
    text_trim(text);
    if (strpbrk(text, "\r\n"))
        return error_set(err, "it has more than one line");
    if (text_starts_with(text, "Bearer ") || text_starts_with(text, "Basic "))
        *authorization = xasprintf("Authorization: %s", text);
    else if (strchr(text, ':'))
        *authorization = basic_authorization(text);
    else
        return error_set(err, "it is neither USER:PASSWORD nor \"Bearer TOKEN\"");
    return 0;
}

/* The file's name is "[http_]HOST[_PORT]", since a Secret's keys can hold no colon. */
static int read_credentials(struct hop *hop, const char *directory, const char *host,
                            const char *port, struct error *err)
{
    /* Such a host could pass for another one's file. */
    if (!directory || strchr(host, '_') || host[0] == '.')
        return 0;

    AUTO_FREE char *path = xasprintf("%s/%s%s%s%s", directory, hop->is_https ? "" : "http_", host,
                                     port ? "_" : "", port ?: "");
    AUTO_BUFFER struct buffer contents = { 0 };

    if (file_read(path, MAX_CREDENTIAL_BYTES, &contents, err) < 0)
        return err->code == ENOENT ? 0 : error_wrap(err, "credentials");

    AUTO_FREE char *text = buffer_take(&contents);
    if (parse_credentials(text, &hop->authorization, err) < 0)
        return error_wrap(err, "credentials in %s", path);
    return 0;
}

static int aim(struct hop *hop, const struct hop *last, CURLU *url, const char *directory,
               struct error *err)
{
    AUTO_FREE char *scheme = url_part(url, CURLUPART_SCHEME, 0);
    AUTO_FREE char *host = url_part(url, CURLUPART_HOST, 0);
    AUTO_FREE char *port = url_part(url, CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);

    hop->is_https = text_equal(scheme, "https");
    if (!host || (!hop->is_https && !text_equal(scheme, "http")))
        return error_set(err, "the URL is neither https nor http");
    for (char *letter = host; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    hop->origin = xasprintf("%s://%s%s%s", scheme, host, port ? ":" : "", port ?: "");

    hop->url_authorization = take_user_part(url);
    if (!hop->url_authorization && last->url_authorization && text_equal(last->origin, hop->origin))
        hop->url_authorization = xstrdup(last->url_authorization);
    hop->url = url_part(url, CURLUPART_URL, 0);
    if (!hop->url_authorization)
        return read_credentials(hop, directory, host, port, err);
    hop->authorization = xstrdup(hop->url_authorization);
    return 0;
}

int hop_advance(struct hop *hop, const char *url, const char *credentials_directory,
                struct error *err)
{
    AUTO_HOP struct hop last = *hop;
    AUTO(curl_url_cleanup) CURLU *parsed = curl_url();
    CURLUcode code = curl_url_set(parsed, CURLUPART_URL, url, CURLU_NON_SUPPORT_SCHEME);

    *hop = (struct hop){ 0 };
    if (code != CURLUE_OK)
        return error_set(err, "the URL is malformed: %s", curl_url_strerror(code));
    return aim(hop, &last, parsed, credentials_directory, err);
}

void hop_authorize(struct hop *hop, const char *authorization)
{
    free(hop->authorization);
    free(hop->url_authorization);
    hop->authorization = xasprintf("Authorization: %s", authorization);
    hop->url_authorization = xstrdup(hop->authorization);
}

void hop_release(struct hop *hop)
{
    free(hop->url);
    free(hop->origin);
    free(hop->authorization);
    free(hop->url_authorization);
}
