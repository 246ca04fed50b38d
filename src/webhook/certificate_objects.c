#include "certificate_objects.h"

#include "configuration.h"

#include <kubefpga/base/text.h>

#include <sys/param.h>
#include <time.h>

/* Later releases must go on reading Secrets with these keys. */
#define CERTIFICATE_KEY "ca.crt"
#define PRIVATE_KEY "ca.key"

/* Kubernetes holds bytes as base64. The caller frees the result, which is "" for none. */
static char *decode(const json_t *value)
{
    AUTO_BUFFER struct buffer bytes = { 0 };

    if (!text_base64_decode(json_text_or_empty(value), &bytes))
        return xstrdup("");
    return buffer_take(&bytes);
}

static json_t *encode(const char *text)
{
    AUTO_BUFFER struct buffer encoded = { 0 };

    text_base64_encode(text, strlen(text), &encoded);
    return json_string(buffer_text(&encoded));
}

bool ca_secret_is_filled(const json_t *secret)
{
    return JSON_TEXT_AT(secret, "data", CERTIFICATE_KEY)[0] ||
           JSON_TEXT_AT(secret, "data", PRIVATE_KEY)[0];
}

struct pki_pair *ca_secret_read(const json_t *secret, struct error *err)
{
    AUTO_FREE char *certificate = decode(JSON_AT(secret, "data", CERTIFICATE_KEY));
    AUTO_FREE char *key = decode(JSON_AT(secret, "data", PRIVATE_KEY));

    return pki_authority_parse(certificate, key, err);
}

json_t *ca_secret_with(const json_t *secret, const char *name, const struct pki_pair *authority)
{
    json_t *result = secret ? json_deep_copy(secret)
                            : json_pack("{s:{s:s, s:{s:s}}}", "metadata", "name", name, "labels",
                                        "app.kubernetes.io/managed-by", "kubefpga");
    AUTO_FREE char *before = decode(JSON_AT(secret, "data", CERTIFICATE_KEY));
    AUTO_FREE char *others = pki_bundle_without_own(before, INT64_MAX);
    AUTO_FREE char *certificates = xasprintf("%s%s", authority->certificate, others);
    json_auto_t *change =
        json_pack("{s:s, s:s, s:{s:o, s:o}}", "apiVersion", "v1", "kind", "Secret", "data",
                  CERTIFICATE_KEY, encode(certificates), PRIVATE_KEY, encode(authority->key));

    json_object_update_recursive(result, change);
    return result;
}

void ca_bundles_join(json_t *all, const json_t *configuration)
{
    json_auto_t *copy = json_deep_copy(configuration);

    json_array_extend(JSON_AT(all, "webhooks"), JSON_AT(copy, "webhooks"));
    json_array_extend(JSON_AT(all, "metadata", "managedFields"),
                      JSON_AT(copy, "metadata", "managedFields"));
}

/* The clientConfig of that webhook, or NULL if it is somebody else's. */
static json_t *our_client(const struct ca_bundles *bundles, const json_t *webhook)
{
    AUTO_FREE char *host = configuration_host(webhook);

    for (size_t i = 0; i < bundles->host_count; i++) {
        const char *ours = bundles->hosts[i];

        if (ours[0] == '*' ? strcasecmp(ours + 1, strchrnul(host, '.')) == 0
                           : strcasecmp(ours, host) == 0)
            return JSON_AT(webhook, "clientConfig");
    }
    return NULL;
}

bool ca_bundles_exist(const struct ca_bundles *bundles)
{
    const json_t *webhooks = JSON_AT(bundles->configuration, "webhooks");

    for (size_t i = 0; i < json_array_size(webhooks); i++) {
        if (our_client(bundles, json_array_get(webhooks, i)))
            return true;
    }
    return false;
}

bool ca_bundles_contain(const struct ca_bundles *bundles, const struct pki_pair *authority)
{
    const json_t *webhooks = JSON_AT(bundles->configuration, "webhooks");

    for (size_t i = 0; i < json_array_size(webhooks); i++) {
        const json_t *client = our_client(bundles, json_array_get(webhooks, i));
        AUTO_FREE char *bundle = decode(JSON_AT(client, "caBundle"));

        if (client && !pki_bundle_contains(bundle, authority))
            return false;
    }
    return true;
}

bool ca_bundles_contain_other(const struct ca_bundles *bundles, const struct pki_pair *authority,
                              int64_t now)
{
    const json_t *webhooks = JSON_AT(bundles->configuration, "webhooks");

    for (size_t i = 0; i < json_array_size(webhooks); i++) {
        const json_t *client = our_client(bundles, json_array_get(webhooks, i));
        AUTO_FREE char *bundle = decode(JSON_AT(client, "caBundle"));

        if (pki_bundle_contains_other(bundle, authority, now))
            return true;
    }
    return false;
}

/* The API server notes each writer's last change, rounded down to a second. */
int64_t ca_bundles_unchanged_since(const struct ca_bundles *bundles)
{
    const json_t *writers = JSON_AT(bundles->configuration, "metadata", "managedFields");
    int64_t latest = 0;

    for (size_t i = 0; i < json_array_size(writers); i++) {
        struct tm written = { 0 };

        if (!strptime(JSON_TEXT_AT(json_array_get(writers, i), "time"), "%FT%TZ", &written))
            return INT64_MAX;
        latest = MAX(latest, timegm(&written));
    }
    return latest > 0 ? (latest + 1) * 1000 : INT64_MAX;
}

void ca_bundles_add(const struct ca_bundles *bundles, const struct pki_pair *authority, int64_t now)
{
    const json_t *webhooks = JSON_AT(bundles->configuration, "webhooks");

    for (size_t i = 0; i < json_array_size(webhooks); i++) {
        json_t *client = our_client(bundles, json_array_get(webhooks, i));
        AUTO_FREE char *bundle = decode(JSON_AT(client, "caBundle"));

        if (!client || pki_bundle_contains(bundle, authority))
            continue;
        AUTO_FREE char *kept = pki_bundle_without_own(bundle, now);
        text_trim(kept);
        AUTO_FREE char *extended =
            xasprintf("%s%s%s", kept, kept[0] ? "\n" : "", authority->certificate);

        json_object_set_new(client, "caBundle", encode(extended));
    }
}
