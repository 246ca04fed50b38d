#include "configuration.h"

#include <kubefpga/base/text.h>

#include <gnutls/crypto.h>

#define SECRET_PREFIX CONFIGURATION_OPEN_PATH "/"

enum {
    SHA256_BYTES = 32,
    DIGEST_BYTES = 4,
    SECRET_BYTES = 16,
};

static const char *url_of(const json_t *webhook)
{
    return JSON_TEXT_AT(webhook, "clientConfig", "url");
}

static const char *after_scheme(const char *url)
{
    return text_starts_with(url, "https://") ? url + strlen("https://") : url;
}

char *configuration_host(const json_t *webhook)
{
    const json_t *service = JSON_AT(webhook, "clientConfig", "service");
    const char *host = after_scheme(url_of(webhook));

    if (service)
        return xasprintf("%s.%s.svc", JSON_TEXT_AT(service, "name"),
                         JSON_TEXT_AT(service, "namespace"));
    if (host[0] == '[')
        return xstrndup(host + 1, strcspn(host + 1, "]"));
    return xstrndup(host, strcspn(host, ":/"));
}

static const char *path_of(const json_t *webhook)
{
    const json_t *service = JSON_AT(webhook, "clientConfig", "service");

    return service ? JSON_TEXT_AT(service, "path") : strchrnul(after_scheme(url_of(webhook)), '/');
}

static void set_path(json_t *webhook, const char *path)
{
    json_t *client = JSON_AT(webhook, "clientConfig"), *service = JSON_AT(client, "service");
    const char *url = url_of(webhook);

    if (service)
        json_object_set_new(service, "path", json_string(path));
    else
        json_object_set_new(client, "url",
                            json_sprintf("%.*s%s", (int)(path_of(webhook) - url), url, path));
}

static const char *bundle_of(const json_t *webhook)
{
    return JSON_TEXT_AT(webhook, "clientConfig", "caBundle");
}

bool configuration_is_private(const json_t *webhook)
{
    return text_starts_with(JSON_TEXT_AT(webhook, "name"), "private.");
}

bool configuration_has_private(const json_t *configuration)
{
    const json_t *webhooks = JSON_AT(configuration, "webhooks");
    json_t *webhook;
    size_t i;

    json_array_foreach (webhooks, i, webhook) {
        if (configuration_is_private(webhook))
            return true;
    }
    return false;
}

bool configuration_is_secret_path(const char *path)
{
    size_t length = strlen(path);

    return text_starts_with(path, SECRET_PREFIX) &&
           length >= strlen(SECRET_PREFIX) + 2 * SECRET_BYTES && length < CONFIGURATION_PATH_SIZE;
}

const char *configuration_secret_path(const json_t *webhook)
{
    const char *path = path_of(webhook);

    return configuration_is_private(webhook) && configuration_is_secret_path(path) ? path : NULL;
}

static void renew_path(json_t *webhook)
{
    const char *bundle = bundle_of(webhook), *present = configuration_secret_path(webhook);
    unsigned char digest[SHA256_BYTES], secret[SECRET_BYTES];
    char digest_hex[2 * DIGEST_BYTES + 1], secret_hex[2 * SECRET_BYTES + 1];

    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, bundle, strlen(bundle), digest) < 0)
        abort();
    text_hex_encode(digest, DIGEST_BYTES, digest_hex);
    AUTO_FREE char *start = xasprintf(SECRET_PREFIX "%s-", digest_hex);
    if (present && text_starts_with(present, start))
        return;

    if (gnutls_rnd(GNUTLS_RND_KEY, secret, sizeof secret) < 0)
        abort();
    text_hex_encode(secret, sizeof secret, secret_hex);
    AUTO_FREE char *path = xasprintf("%s%s", start, secret_hex);
    set_path(webhook, path);
}

void configuration_renew_paths(json_t *configuration)
{
    const json_t *webhooks = JSON_AT(configuration, "webhooks");
    json_t *webhook;
    size_t i;

    json_array_foreach (webhooks, i, webhook) {
        if (configuration_is_private(webhook))
            renew_path(webhook);
    }
}

int configuration_check_private(const json_t *configuration, struct error *err)
{
    const json_t *webhooks = JSON_AT(configuration, "webhooks");
    bool needs_bundle = false;
    json_t *webhook;
    size_t i;

    json_array_foreach (webhooks, i, webhook)
        needs_bundle |= bundle_of(webhook)[0] != '\0';

    json_array_foreach (webhooks, i, webhook) {
        const char *name = JSON_TEXT_AT(webhook, "name");

        if (!configuration_is_private(webhook))
            continue;
        if (!configuration_secret_path(webhook))
            return error_set(err, "waiting for the webhook %s to have a secret path", name);
        if (needs_bundle && !bundle_of(webhook)[0])
            return error_set(err, "waiting for the webhook %s to have a caBundle", name);
    }
    return 0;
}
