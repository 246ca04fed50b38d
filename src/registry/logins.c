#include <kubefpga/registry/logins.h>

#include "credential_helper.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <fnmatch.h>
#include <strings.h>

#define HUB_KEY_HOST "index.docker.io"
#define HUB_KEY "https://" HUB_KEY_HOST "/v1/"

enum {
    MAX_CONFIG_BYTES = 1 << 20, /* as for a Secret */
};

void logins_release(struct logins *logins)
{
    for (size_t i = 0; i < logins->count; i++) {
        free(logins->items[i].user_and_password);
        free(logins->items[i].identity_token);
    }
    free(logins->items);
}

/* The programs that define these files are in Go, which ignores the case of a field's name. */
static json_t *field(const json_t *object, const char *name)
{
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)object, key, value) {
        if (strcasecmp(key, name) == 0)
            return value;
    }
    return NULL;
}

static const char *text_field(const json_t *object, const char *name)
{
    return json_text_or_empty(field(object, name));
}

json_t *logins_parse_config(const char *text, size_t length, struct error *err)
{
    const char *start = text_skip_mark(text);
    json_error_t why;
    json_auto_t *config = json_loadb(start, length - (size_t)(start - text), 0, &why);

    if (json_is_object(config))
        return STEAL(config);
    if (strspn(text, " \t\r\n") == length)
        return json_object();
    /* jansson's own words would quote the text. */
    if (config)
        error_set(err, "it is not a JSON object");
    else
        error_set(err, "it is not JSON in UTF-8, from line %d, column %d", why.line, why.column);
    return NULL;
}

static json_t *read_config(const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };

    if (file_read(path, MAX_CONFIG_BYTES, &text, err) < 0)
        return NULL;

    json_t *config = logins_parse_config(buffer_text(&text), text.length, err);

    if (!config)
        error_wrap(err, "%s", path);
    return config;
}

/* Either may be "". */
static void add(struct logins *logins, const char *user_and_password, const char *identity_token)
{
    if (!user_and_password[0] && !identity_token[0])
        return;
    logins->items = xreallocarray(logins->items, logins->count + 1, sizeof *logins->items);
    logins->items[logins->count++] = (struct login){
        .user_and_password = user_and_password[0] ? xstrdup(user_and_password) : NULL,
        .identity_token = identity_token[0] ? xstrdup(identity_token) : NULL,
    };
}

static void add_entry(struct logins *logins, const json_t *entry)
{
    AUTO_FREE char *auth = xstrdup(text_field(entry, "auth"));
    AUTO_BUFFER struct buffer both = { 0 };

    text_trim(auth);

    /* Kubelet takes it without its padding too. */
    AUTO_FREE char *padded = xasprintf("%s%.*s", auth, (int)(-strlen(auth) % 4), "===");

    if (auth[0] && !((text_base64_decode(auth, &both) || text_base64_decode(padded, &both)) &&
                     strchr(buffer_text(&both), ':'))) {
        error_set(&logins->problem, "the login's \"auth\" is not base64 of USER:PASSWORD");
        return;
    }
    if (!auth[0] && text_field(entry, "username")[0])
        buffer_printf(&both, "%s:%s", text_field(entry, "username"), text_field(entry, "password"));

    /* What `echo USER:PASSWORD | base64` adds. */
    AUTO_FREE char *line = xstrndup(buffer_text(&both), strcspn(buffer_text(&both), "\r\n"));

    add(logins, line, text_field(entry, "identitytoken"));
}

/* A key of "auths" as "HOST" or "HOST/PATH". The caller frees it. */
static char *simplify_key(const char *key)
{
    const char *host = text_starts_with(key, "https://") || text_starts_with(key, "http://")
                           ? strstr(key, "//") + 2
                           : key;
    const char *path = strchrnul(host, '/');
    int host_length = (int)(path - host);

    if (text_starts_with(path, "/v1/") || text_starts_with(path, "/v2/"))
        path += strlen("/v1");
    return xasprintf("%.*s%s", host_length, host, text_equal(path, "/") ? "" : path);
}

static const char *port_of(const char *host)
{
    return strchrnul(strrchr(host, ']') ?: host, ':');
}

/* With slashes for its dots, so that fnmatch() keeps a star within one label. */
static char *labels_of(const char *host)
{
    char *labels = xstrndup(host, (size_t)(port_of(host) - host));

    for (char *dot = labels; (dot = strchr(dot, '.'));)
        *dot = '/';
    return labels;
}

static bool key_covers(const char *key, const struct reference *reference)
{
    const char *path = strchrnul(key, '/');
    AUTO_FREE char *host = xstrndup(key, (size_t)(path - key));
    AUTO_FREE char *pattern = labels_of(host);
    AUTO_FREE char *labels = labels_of(reference->host);

    return text_equal(port_of(host), port_of(reference->host)) &&
           (!path[0] || text_starts_with(reference->path, path + 1)) &&
           (text_equal(pattern, labels) ||
            fnmatch(pattern, labels, FNM_PATHNAME | FNM_CASEFOLD) == 0);
}

/* Maps each simplified key to the entries that have it, in the order of the configs. */
static json_t *gather_entries(const json_t *configs)
{
    json_t *entries = json_object();
    const char *key;
    json_t *entry;

    for (size_t i = 0; i < json_array_size(configs); i++) {
        json_object_foreach (field(json_array_get(configs, i), "auths"), key, entry) {
            AUTO_FREE char *simple = simplify_key(key);

            if (!JSON_AT(entries, simple))
                json_object_set_new(entries, simple, json_array());
            json_array_append(JSON_AT(entries, simple), entry);
        }
    }
    return entries;
}

/* So a longer path comes before its prefix, and a name before a star. */
static int compare_in_reverse(const void *a, const void *b)
{
    return strcmp(*(const char *const *)b, *(const char *const *)a);
}

void logins_match_as_kubelet(const json_t *configs, const struct reference *reference,
                             struct logins *logins)
{
    json_auto_t *entries = gather_entries(configs);
    AUTO_FREE const char **keys = xcalloc(json_object_size(entries) + 1, sizeof *keys);
    size_t count = 0;
    const char *key;
    json_t *entry;

    json_object_foreach (entries, key, entry) {
        if (key_covers(key, reference))
            keys[count++] = key;
    }
    if (count == 0 && text_equal(reference->host, REFERENCE_DOCKER_HUB))
        keys[count++] = HUB_KEY_HOST;
    qsort(keys, count, sizeof *keys, compare_in_reverse);
    for (size_t i = 0; i < count; i++) {
        size_t index;

        json_array_foreach (JSON_AT(entries, keys[i]), index, entry)
            add_entry(logins, entry);
    }
}

/* What `docker login` files a registry under. */
static const char *docker_key(const struct reference *reference)
{
    return text_equal(reference->host, REFERENCE_DOCKER_HUB) ? HUB_KEY : reference->host;
}

static bool same_host(const char *key, const char *other_key)
{
    AUTO_FREE char *one = simplify_key(key);
    AUTO_FREE char *other = simplify_key(other_key);

    *strchrnul(one, '/') = '\0';
    return strcasecmp(one, other) == 0;
}

const char *logins_match_as_docker(const json_t *config, const struct reference *reference,
                                   struct logins *logins)
{
    const char *wanted = docker_key(reference);
    const char *helper = json_text_or_empty(JSON_AT(field(config, "credHelpers"), wanted)
                                                ?: field(config, "credsStore"));
    json_t *auths = field(config, "auths");
    const json_t *found = JSON_AT(auths, wanted);
    const char *key;
    json_t *entry;

    if (helper[0])
        return helper;
    json_object_foreach (auths, key, entry) {
        /* Podman and skopeo file Docker Hub under its short name. */
        if (!found && (same_host(key, wanted) || same_host(key, reference->host)))
            found = entry;
    }
    add_entry(logins, found);
    return NULL;
}

static void ask_helper(const char *helper, const struct reference *reference, struct logins *logins)
{
    json_auto_t *answer = credential_helper_get(helper, docker_key(reference), &logins->problem);
    const char *user = text_field(answer, "Username");
    const char *secret = text_field(answer, "Secret");
    AUTO_FREE char *both = xasprintf("%s:%s", user, secret);

    if (text_equal(user, "<token>"))
        add(logins, "", secret);
    else if (secret[0])
        add(logins, both, "");
}

static void find_users(const struct reference *reference, struct logins *logins)
{
    const char *folder = getenv("DOCKER_CONFIG");
    AUTO_FREE char *path = folder && folder[0]
                               ? xasprintf("%s/config.json", folder)
                               : xasprintf("%s/.docker/config.json", getenv("HOME") ?: "");
    struct error err = { 0 };
    json_auto_t *config = read_config(path, &err);
    const char *helper = logins_match_as_docker(config, reference, logins);

    if (!config && err.code != ENOENT)
        logins->problem = err;
    if (helper)
        ask_helper(helper, reference, logins);
}

static void find_in_secrets(const struct login_source *source, const struct reference *reference,
                            struct logins *logins)
{
    json_auto_t *configs = json_array();

    for (size_t i = 0; i < source->pull_secret_count; i++) {
        const char *path = source->pull_secrets[i];
        struct error err = { 0 };
        json_t *config = read_config(path, &err);

        if (config)
            json_array_append_new(configs, config);
        else if (err.code == ENOENT)
            error_set(&logins->problem,
                      "the pull Secret %s is missing, or has no key .dockerconfigjson",
                      basename(path));
        else
            logins->problem = err;
    }
    logins_match_as_kubelet(configs, reference, logins);
}

void logins_find(const struct login_source *source, const struct reference *reference,
                 struct logins *logins)
{
    if (source->is_users)
        find_users(reference, logins);
    else
        find_in_secrets(source, reference, logins);
}
