#include "credentials.h"

#include "credential_plugin.h"
#include "kubeconfig.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/file.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>

#include <ctype.h>
#include <poll.h>

enum {
    MAX_FILE_BYTES = 1 << 20,
    /* As client-go: kubelet replaces a token well over a minute before it expires. */
    REREAD_AFTER_US = 50 * 1000 * 1000,
    UNATTENDED_PLUGIN_SECONDS = 30,
    PLUGIN_POLL_MS = 10,
};

struct kube_identity {
    json_t *user;
    json_t *cluster;
    const json_t *exec; /* in `user`; NULL where no plugin is to be run */
    bool unattended;

    pthread_mutex_t mutex;           /* for the rest */
    struct kube_credentials current; /* generation 0: there are none yet */
    int64_t due_us;
    struct credential_plugin *plugin; /* while it runs */
    int64_t plugin_started_us;
};

static const char *static_token(const json_t *user)
{
    const char *token = kubeconfig_text(user, "token");

    return token ? token : kubeconfig_text(JSON_AT(user, "auth-provider", "config"), "id-token");
}

static bool has_either(const json_t *user, const char *key, const char *other_key)
{
    return kubeconfig_text(user, key) || kubeconfig_text(user, other_key);
}

static int check_user(const json_t *user, struct error *err)
{
    const char *provider = kubeconfig_text(JSON_AT(user, "auth-provider"), "name");

    if (has_either(user, "client-certificate", "client-certificate-data") &&
        !has_either(user, "client-key", "client-key-data"))
        return error_set(err, "it has a client certificate but no client-key or client-key-data");
    if (has_either(user, "token", "tokenFile") && has_either(user, "username", "password"))
        return error_set(err, "it has both a token and a username or password");
    if (!kubeconfig_text(user, "as") &&
        (kubeconfig_text(user, "as-uid") || json_array_size(JSON_AT(user, "as-groups")) > 0 ||
         json_object_size(JSON_AT(user, "as-user-extra")) > 0))
        return error_set(err,
                         "a group, UID or extra can be impersonated only with a user: add --as");
    if (provider && !static_token(user))
        return error_set(err,
                         "auth-provider \"%s\" is not supported: use an exec plugin such as "
                         "gke-gcloud-auth-plugin or kubelogin",
                         provider);
    return 0;
}

struct kube_identity *kube_identity_new(const json_t *user, const json_t *cluster, bool unattended,
                                        struct error *err)
{
    /* As in kubectl, credentials that are written out win over a plugin. */
    bool uses_plugin = json_is_object(JSON_AT(user, "exec")) && !static_token(user) &&
                       !kubeconfig_text(user, "tokenFile") &&
                       !has_either(user, "username", "password") &&
                       !has_either(user, "client-certificate", "client-certificate-data");
    const json_t *exec = uses_plugin ? JSON_AT(user, "exec") : NULL;

    if (check_user(user, err) < 0 || (exec && credential_plugin_check(exec, err) < 0))
        return NULL;

    struct kube_identity *identity = xcalloc(1, sizeof *identity);

    identity->user = json_incref((json_t *)user);
    identity->cluster = json_incref((json_t *)cluster);
    identity->exec = exec;
    identity->unattended = unattended;
    pthread_mutex_init(&identity->mutex, NULL);
    return identity;
}

void kube_identity_free(struct kube_identity *identity)
{
    if (!identity)
        return;
    credential_plugin_free(identity->plugin);
    kube_credentials_release(&identity->current);
    pthread_mutex_destroy(&identity->mutex);
    json_decref(identity->user);
    json_decref(identity->cluster);
    free(identity);
}

void kube_credentials_release(struct kube_credentials *credentials)
{
    for (size_t i = 0; i < credentials->header_count; i++)
        free(credentials->headers[i]);
    free(credentials->headers);
    free(credentials->certificate);
    free(credentials->key);
    *credentials = (struct kube_credentials){ 0 };
}

static void take_header(struct kube_credentials *credentials, char *line)
{
    credentials->headers =
        xreallocarray(credentials->headers, credentials->header_count + 1, sizeof line);
    credentials->headers[credentials->header_count++] = line;
}

static void add_token(struct kube_credentials *credentials, const char *token)
{
    char *line = xasprintf("Authorization: Bearer %s", token);

    text_trim(line);
    take_header(credentials, line);
}

static void add_each(struct kube_credentials *credentials, const char *name, const json_t *values)
{
    for (size_t i = 0; i < json_array_size(values); i++)
        take_header(credentials,
                    xasprintf("%s: %s", name, json_text_or_empty(json_array_get(values, i))));
}

static void add_impersonation(struct kube_credentials *credentials, const json_t *user)
{
    const char *key;
    json_t *values;

    if (kubeconfig_text(user, "as"))
        take_header(credentials, xasprintf("Impersonate-User: %s", JSON_TEXT_AT(user, "as")));
    if (kubeconfig_text(user, "as-uid"))
        take_header(credentials, xasprintf("Impersonate-Uid: %s", JSON_TEXT_AT(user, "as-uid")));
    add_each(credentials, "Impersonate-Group", JSON_AT(user, "as-groups"));
    json_object_foreach (JSON_AT(user, "as-user-extra"), key, values) {
        AUTO_BUFFER struct buffer name = { 0 };

        buffer_append_text(&name, "Impersonate-Extra-");
        for (const unsigned char *next = (const unsigned char *)key; *next; next++)
            buffer_printf(&name, isalnum(*next) ? "%c" : "%%%02X", *next);
        add_each(credentials, name.data, values);
    }
}

static char *read_secret(const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer contents = { 0 };

    if (file_read(path, MAX_FILE_BYTES, &contents, err) < 0)
        return NULL;

    AUTO_FREE char *secret = buffer_take(&contents);

    text_trim(secret);
    if (!secret[0]) {
        error_set(err, "%s is empty", path);
        return NULL;
    }
    return STEAL(secret);
}

static char *read_pem(const json_t *user, const char *file_key, const char *data_key,
                      struct error *err)
{
    char *embedded = kubeconfig_data(user, data_key);

    return embedded ? embedded : read_secret(JSON_TEXT_AT(user, file_key), err);
}

static int add_authorization(struct kube_credentials *credentials, const json_t *user,
                             struct error *err)
{
    const char *token_file = kubeconfig_text(user, "tokenFile");
    AUTO_FREE char *stored = token_file ? read_secret(token_file, err) : NULL;
    const char *token = stored ? stored : static_token(user);

    if (token) {
        add_token(credentials, token);
    } else if (token_file) {
        return error_wrap(err, "read the token");
    } else if (has_either(user, "username", "password")) {
        AUTO_FREE char *pair =
            xasprintf("%s:%s", JSON_TEXT_AT(user, "username"), JSON_TEXT_AT(user, "password"));
        AUTO_BUFFER struct buffer encoded = { 0 };

        text_base64_encode(pair, strlen(pair), &encoded);
        take_header(credentials, xasprintf("Authorization: Basic %s", encoded.data));
    }
    return 0;
}

static int fetch_written(const json_t *user, struct kube_credentials *fresh, struct error *err)
{
    if (has_either(user, "client-certificate", "client-certificate-data")) {
        fresh->certificate = read_pem(user, "client-certificate", "client-certificate-data", err);
        if (!fresh->certificate)
            return error_wrap(err, "read the client certificate");
        fresh->key = read_pem(user, "client-key", "client-key-data", err);
        if (!fresh->key)
            return error_wrap(err, "read the client key");
    }
    return add_authorization(fresh, user, err);
}

/* Returns the plugin's status, or NULL. Its run outlasts this call only with IDENTITY_PENDING. */
static json_t *advance_plugin(struct kube_identity *identity, int64_t now_us, int64_t *due_us,
                              struct error *err)
{
    json_t *status = NULL;

    if (!identity->plugin) {
        identity->plugin =
            credential_plugin_start(identity->exec, identity->cluster, identity->unattended, err);
        identity->plugin_started_us = now_us;
    }
    if (identity->plugin && credential_plugin_poll(identity->plugin, &status, due_us, err) == 0 &&
        !status) {
        int64_t seconds = (now_us - identity->plugin_started_us) / 1000000;

        if (!identity->unattended || seconds < UNATTENDED_PLUGIN_SECONDS) {
            error_set_code(err, IDENTITY_PENDING, "it has not answered yet");
            return NULL;
        }
        error_set(err, "it did not answer within %d s, and was killed", UNATTENDED_PLUGIN_SECONDS);
    }
    credential_plugin_free(STEAL(identity->plugin));
    return status;
}

static int fetch_from_plugin(struct kube_identity *identity, int64_t now_us,
                             struct kube_credentials *fresh, int64_t *due_us, struct error *err)
{
    json_auto_t *status = advance_plugin(identity, now_us, due_us, err);

    if (!status)
        return error_wrap(err, "credential plugin %s", JSON_TEXT_AT(identity->exec, "command"));
    if (kubeconfig_text(status, "token"))
        add_token(fresh, JSON_TEXT_AT(status, "token"));
    if (kubeconfig_text(status, "clientCertificateData")) {
        fresh->certificate = xstrdup(JSON_TEXT_AT(status, "clientCertificateData"));
        fresh->key = xstrdup(JSON_TEXT_AT(status, "clientKeyData"));
    }
    return 0;
}

static int check_headers(const struct kube_credentials *credentials, struct error *err)
{
    for (size_t i = 0; i < credentials->header_count; i++) {
        const char *line = credentials->headers[i];

        if (strpbrk(line, "\r\n"))
            return error_set(err, "the value for the %.*s header has more than one line",
                             (int)strcspn(line, ":"), line);
    }
    return 0;
}

static int refresh(struct kube_identity *identity, int64_t now_us, struct error *err)
{
    AUTO_CREDENTIALS struct kube_credentials fresh = { 0 };
    int64_t due_us = now_us + REREAD_AFTER_US;
    int result = identity->exec ? fetch_from_plugin(identity, now_us, &fresh, &due_us, err)
                                : fetch_written(identity->user, &fresh, err);

    add_impersonation(&fresh, identity->user);
    if (result < 0 || check_headers(&fresh, err) < 0)
        return -1;

    struct kube_credentials old = identity->current;

    fresh.generation = old.generation + 1;
    identity->current = fresh;
    identity->due_us = due_us;
    fresh = old;
    return 0;
}

int kube_identity_credentials(struct kube_identity *identity, int64_t now_us,
                              struct kube_credentials *out, struct error *err)
{
    LOCK_SCOPE(&identity->mutex);
    const struct kube_credentials *current = &identity->current;
    struct error why = { 0 };

    if ((identity->plugin || now_us >= identity->due_us) && refresh(identity, now_us, &why) < 0) {
        if (identity->exec || current->generation == 0)
            return error_set_code(err, why.code, "%s", why.text);
        /* A file may be in the middle of being replaced. */
        log_warning("keeping the previous credentials", LOG_ERROR(&why));
        identity->due_us = now_us + REREAD_AFTER_US;
    }

    kube_credentials_release(out);
    for (size_t i = 0; i < current->header_count; i++)
        take_header(out, xstrdup(current->headers[i]));
    out->certificate = current->certificate ? xstrdup(current->certificate) : NULL;
    out->key = current->key ? xstrdup(current->key) : NULL;
    out->generation = current->generation;
    return 0;
}

/* Waits without the lock, so that each caller keeps its own deadline: a leader's is its Lease's. */
int kube_config_credentials(const struct kube_config *config, int64_t deadline_ms,
                            const struct stop *stop, struct kube_credentials *out,
                            struct error *err)
{
    struct error why = { 0 };

    while (kube_identity_credentials(config->identity, clock_wall_us(), out, &why) < 0) {
        if (why.code != IDENTITY_PENDING || clock_monotonic_ms() >= deadline_ms ||
            (stop && stop_triggered(stop)))
            return error_set(err, "%s", why.text);
        poll(NULL, 0, PLUGIN_POLL_MS);
    }
    return 0;
}

void kube_config_invalidate(const struct kube_config *config,
                            const struct kube_credentials *refused)
{
    LOCK_SCOPE(&config->identity->mutex);

    if (refused->generation == config->identity->current.generation)
        config->identity->due_us = 0;
}
