#include <kubefpga/kube/config.h>

#include "credentials.h"
#include "kubeconfig.h"
#include "overrides.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>
#include <kubefpga/base/yaml.h>

#include <errno.h>
#include <libgen.h>
#include <unistd.h>

#define SERVICE_ACCOUNT_DIR "/var/run/secrets/kubernetes.io/serviceaccount"

static char *copy_optional(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

void kube_config_free(struct kube_config *config)
{
    if (!config)
        return;
    free(config->server);
    free(config->ca_file);
    free(config->ca_data);
    free(config->tls_server_name);
    free(config->proxy_url);
    free(config->default_namespace);
    kube_identity_free(config->identity);
    free(config);
}

static int set_server(struct kube_config *config, const char *server, struct error *err)
{
    config->server = xasprintf("%s%s", strstr(server, "://") ? "" : "https://", server);
    for (size_t end = strlen(config->server); end > 0 && config->server[end - 1] == '/'; end--)
        config->server[end - 1] = '\0';
    if (!text_starts_with(config->server, "https://") &&
        !text_starts_with(config->server, "http://"))
        return error_set(err, "server \"%s\" is not an https:// or http:// URL", server);
    return 0;
}

static int set_trust(struct kube_config *config, const json_t *cluster, struct error *err)
{
    config->ca_data = kubeconfig_data(cluster, "certificate-authority-data");
    if (!config->ca_data)
        config->ca_file = copy_optional(kubeconfig_text(cluster, "certificate-authority"));
    config->insecure = json_is_true(JSON_AT(cluster, "insecure-skip-tls-verify"));
    config->tls_server_name = copy_optional(kubeconfig_text(cluster, "tls-server-name"));

    if (config->insecure && (config->ca_data || config->ca_file))
        return error_set(err, "a cluster cannot have both a certificate authority and "
                              "insecure-skip-tls-verify");
    if (config->ca_file && access(config->ca_file, R_OK) < 0)
        return error_set_errno(err, "read the certificate authority %s", config->ca_file);
    return 0;
}

/* As kubectl, send no secret in the clear. Impersonation stays: `kubectl proxy` passes it on. */
static int drop_credentials(json_t *user, const struct kube_flags *flags, struct error *err)
{
    const char *flag = overrides_credential_flag(flags);
    const char *key;
    json_t *value;
    void *next;

    if (flag)
        return error_set(err, "%s is not sent to a server with an http:// URL", flag);
    json_object_foreach_safe (user, next, key, value) {
        if (!text_equal(key, "as") && !text_starts_with(key, "as-"))
            json_object_del(user, key);
    }
    return 0;
}

static int set_identity(struct kube_config *config, const struct kubeconfig_choice *choice,
                        const json_t *cluster, const struct kube_flags *flags, struct error *err)
{
    json_auto_t *user = overrides_user(choice->user, flags);

    if (!text_starts_with(config->server, "https://") && drop_credentials(user, flags, err) < 0)
        return -1;
    if (unless_empty(flags->client_key) && !kubeconfig_text(user, "client-certificate") &&
        !kubeconfig_text(user, "client-certificate-data"))
        return error_set(err, "--client-key needs --client-certificate");
    config->identity = kube_identity_new(user, cluster, flags->unattended, err);
    if (!config->identity && unless_empty(choice->user_name))
        error_wrap(err, "user \"%s\"", choice->user_name);
    return config->identity ? 0 : -1;
}

static struct kube_config *from_choice(const struct kubeconfig_choice *choice,
                                       const struct kube_flags *flags, struct error *err)
{
    AUTO(kube_config_free) struct kube_config *config = xcalloc(1, sizeof *config);
    json_auto_t *cluster = overrides_cluster(choice->cluster, flags);
    const char *namespace = kubeconfig_text(choice->context, "namespace");

    config->default_namespace = xstrdup(namespace ? namespace : "default");
    config->proxy_url = copy_optional(kubeconfig_text(cluster, "proxy-url"));
    config->unattended = flags->unattended;
    config->request_timeout_ms = flags->request_timeout_ms;
    if (set_server(config, JSON_TEXT_AT(cluster, "server"), err) < 0 ||
        set_trust(config, cluster, err) < 0 ||
        set_identity(config, choice, cluster, flags, err) < 0)
        return NULL;
    return STEAL(config);
}

static struct kube_config *from_merged(const struct kubeconfig *merged, const char *origin,
                                       const struct kube_flags *flags, struct error *err)
{
    struct kubeconfig_choice choice = { 0 };
    struct kube_config *config = NULL;

    if (kubeconfig_choose(merged, flags, &choice, err) == 0)
        config = from_choice(&choice, flags, err);
    if (!config)
        error_wrap(err, "kubeconfig %s", origin);
    return config;
}

static int merge_file(struct kubeconfig *merged, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer contents = { 0 };
    AUTO_FREE char *copy = xstrdup(path);

    if (file_read(path, YAML_MAX_FILE_BYTES, &contents, err) < 0)
        return error_wrap(err, "read the kubeconfig");

    const char *parent = dirname(copy);
    AUTO_FREE char *directory = realpath(parent, NULL);

    return kubeconfig_merge(merged, path, directory ? directory : parent, buffer_text(&contents),
                            contents.length, err);
}

static struct kube_config *from_file(const char *path, const struct kube_flags *flags,
                                     struct error *err)
{
    AUTO_KUBECONFIG struct kubeconfig merged = { 0 };

    if (merge_file(&merged, path, err) < 0)
        return NULL;
    return from_merged(&merged, path, flags, err);
}

/* Files that do not exist are skipped, but one must: else we might act on another cluster. */
static struct kube_config *from_file_list(const char *list, const struct kube_flags *flags,
                                          struct error *err)
{
    AUTO_KUBECONFIG struct kubeconfig merged = { 0 };
    AUTO_FREE char *paths = xstrdup(list);
    char *rest = NULL;
    bool found = false;

    for (char *path = strtok_r(paths, ":", &rest); path; path = strtok_r(NULL, ":", &rest)) {
        if (merge_file(&merged, path, err) == 0)
            found = true;
        else if (err->code != ENOENT)
            return NULL;
    }
    if (!found) {
        error_set(err, "no file in $KUBECONFIG exists: %s", list);
        return NULL;
    }
    return from_merged(&merged, list, flags, err);
}

static char *read_own_namespace(const char *directory)
{
    AUTO_FREE char *path = xasprintf("%s/namespace", directory);
    AUTO_BUFFER struct buffer contents = { 0 };
    struct error ignored = { 0 };

    if (file_read(path, 4096, &contents, &ignored) < 0)
        return xstrdup("");

    char *namespace = buffer_take(&contents);

    text_trim(namespace);
    return namespace;
}

static struct kube_config *from_service_account(const char *host, const char *port,
                                                const char *directory,
                                                const struct kube_flags *flags, struct error *err)
{
    AUTO_FREE char *namespace = read_own_namespace(directory);
    AUTO_FREE char *server =
        strchr(host, ':') ? xasprintf("[%s]:%s", host, port) : xasprintf("%s:%s", host, port);
    json_auto_t *context = json_pack("{s:s}", "namespace", namespace);
    json_auto_t *user = json_pack("{s:s+}", "tokenFile", directory, "/token");
    json_auto_t *cluster =
        json_pack("{s:s, s:s+}", "server", server, "certificate-authority", directory, "/ca.crt");
    struct kube_config *config =
        from_choice(&(struct kubeconfig_choice){ context, cluster, user, NULL }, flags, err);

    if (config)
        config->in_cluster = true;
    else
        error_wrap(err, "service account");
    return config;
}

static struct kube_config *from_defaults(const struct kube_flags *flags, struct error *err)
{
    const char *host = unless_empty(getenv("KUBERNETES_SERVICE_HOST"));
    const char *port = unless_empty(getenv("KUBERNETES_SERVICE_PORT"));
    const char *moved = unless_empty(getenv("KUBEFPGA_SERVICE_ACCOUNT_DIR"));
    const char *directory = moved ? moved : SERVICE_ACCOUNT_DIR;
    const char *home = unless_empty(getenv("HOME"));
    AUTO_FREE char *token = xasprintf("%s/token", directory);
    AUTO_FREE char *own = xasprintf("%s/.kube/config", home ? home : "");
    /* Only a kubeconfig has names, and the pod's token is not for another server. */
    bool uses_names =
        unless_empty(flags->context) || unless_empty(flags->cluster) || unless_empty(flags->user);
    bool in_pod = host && port && !uses_names && !unless_empty(flags->server);

    if (in_pod && access(token, F_OK) == 0)
        return from_service_account(host, port, directory, flags, err);
    if (access(own, F_OK) == 0)
        return from_file(own, flags, err);
    if (unless_empty(flags->server) && !uses_names)
        return from_choice(&(struct kubeconfig_choice){ 0 }, flags, err);
    if (in_pod)
        error_set(err, "this pod has no %s: is automountServiceAccountToken false?", token);
    else
        error_set(err, "no cluster is configured: pass --kubeconfig, set $KUBECONFIG or create %s",
                  own);
    return NULL;
}

struct kube_config *kube_config_load(const struct kube_flags *flags, struct error *err)
{
    const char *list = unless_empty(getenv("KUBECONFIG"));

    if (unless_empty(flags->kubeconfig))
        return from_file(flags->kubeconfig, flags, err);
    return list ? from_file_list(list, flags, err) : from_defaults(flags, err);
}
