#include "credential_plugin.h"

#include "kubeconfig.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define API_GROUP "client.authentication.k8s.io"

enum {
    MAX_OUTPUT_BYTES = 1 << 20
};

struct credential_plugin {
    const json_t *exec;
    bool interactive;
    bool leads_group; /* a group of its own would take it from the terminal's Ctrl-C and prompts */
    pid_t pid;        /* 0 unless it runs */
    int reader;
    struct buffer output;
};

int credential_plugin_check(const json_t *exec, struct error *err)
{
    const char *version = JSON_TEXT_AT(exec, "apiVersion");
    const char *mode = kubeconfig_text(exec, "interactiveMode");

    if (!kubeconfig_text(exec, "command"))
        return error_set(err, "exec has no command");
    if (!text_equal(version, API_GROUP "/v1") && !text_equal(version, API_GROUP "/v1beta1"))
        return error_set(err, "exec has apiVersion \"%s\": use " API_GROUP "/v1 or v1beta1",
                         version);
    if (mode && !text_equal(mode, "Never") && !text_equal(mode, "IfAvailable") &&
        !text_equal(mode, "Always"))
        return error_set(err, "exec has interactiveMode \"%s\": use Never, IfAvailable or Always",
                         mode);
    return 0;
}

static json_t *describe_cluster(const json_t *cluster, struct error *err)
{
    static const char *const keys[] = {
        "server",    "tls-server-name",    "insecure-skip-tls-verify", "certificate-authority-data",
        "proxy-url", "disable-compression"
    };
    const char *ca_file = kubeconfig_text(cluster, "certificate-authority");
    json_auto_t *info = json_object();
    json_t *extension;
    size_t index;

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        json_object_set(info, keys[i], JSON_AT(cluster, keys[i]));
    json_array_foreach (JSON_AT(cluster, "extensions"), index, extension) {
        if (text_equal(JSON_TEXT_AT(extension, "name"), API_GROUP "/exec"))
            json_object_set(info, "config", JSON_AT(extension, "extension"));
    }
    if (ca_file && !kubeconfig_text(cluster, "certificate-authority-data")) {
        AUTO_BUFFER struct buffer pem = { 0 };
        AUTO_BUFFER struct buffer encoded = { 0 };

        if (file_read(ca_file, MAX_OUTPUT_BYTES, &pem, err) < 0)
            return NULL;
        text_base64_encode(buffer_text(&pem), pem.length, &encoded);
        json_object_set_new(info, "certificate-authority-data", json_string(buffer_text(&encoded)));
    }
    return STEAL(info);
}

/* The value of KUBERNETES_EXEC_INFO, which the caller frees. */
static char *describe_request(const json_t *exec, const json_t *cluster, bool interactive,
                              struct error *err)
{
    json_auto_t *info = NULL;

    if (json_is_true(JSON_AT(exec, "provideClusterInfo"))) {
        info = describe_cluster(cluster, err);
        if (!info)
            return NULL;
    }

    json_auto_t *request = json_pack("{s:s, s:s, s:{s:b, s:O*}}", "kind", "ExecCredential",
                                     "apiVersion", JSON_TEXT_AT(exec, "apiVersion"), "spec",
                                     "interactive", interactive, "cluster", info);

    return json_dumps(request, JSON_COMPACT);
}

/* Maps each variable's name to its "NAME=value", so that a later one replaces an earlier. */
static json_t *make_environment(const json_t *exec, const char *request)
{
    json_t *variables = json_object();
    json_t *variable;
    size_t index;

    for (char **entry = environ; *entry; entry++)
        json_object_setn_new_nocheck(variables, *entry, strcspn(*entry, "="),
                                     json_string_nocheck(*entry));
    json_array_foreach (JSON_AT(exec, "env"), index, variable) {
        const char *name = JSON_TEXT_AT(variable, "name");

        json_object_set_new(variables, name,
                            json_sprintf("%s=%s", name, JSON_TEXT_AT(variable, "value")));
    }
    json_object_set_new(variables, "KUBERNETES_EXEC_INFO",
                        json_sprintf("KUBERNETES_EXEC_INFO=%s", request));
    return variables;
}

/* Returns 0 or an errno. The plugin shares our standard error, where it may ask for a login. */
static int spawn(struct credential_plugin *plugin, char *const *argv, char *const *envp, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!plugin->interactive)
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

    /* It must not inherit the signals that a daemon blocks or ignores. */
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (plugin->leads_group ? POSIX_SPAWN_SETPGROUP : 0));
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);

    int result = posix_spawnp(&plugin->pid, argv[0], &actions, &attributes, argv, envp);

    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

static int start(struct credential_plugin *plugin, const char *request, int output,
                 struct error *err)
{
    const json_t *exec = plugin->exec;
    const json_t *arguments = JSON_AT(exec, "args");
    const char *hint = kubeconfig_text(exec, "installHint");
    json_auto_t *variables = make_environment(exec, request);
    AUTO_FREE const char **argv = xcalloc(json_array_size(arguments) + 2, sizeof *argv);
    AUTO_FREE const char **envp = xcalloc(json_object_size(variables) + 1, sizeof *envp);
    size_t count = 0;
    const char *name;
    json_t *variable;

    argv[0] = JSON_TEXT_AT(exec, "command");
    for (size_t i = 0; i < json_array_size(arguments); i++)
        argv[i + 1] = json_string_value(json_array_get(arguments, i));
    json_object_foreach (variables, name, variable)
        envp[count++] = json_string_value(variable);

    int failure = spawn(plugin, (char *const *)argv, (char *const *)envp, output);

    if (failure == ENOENT)
        return error_set(err, "it is not installed%s%s", hint ? ". " : "", hint ? hint : "");
    errno = failure;
    return failure ? error_set_errno(err, "start it") : 0;
}

struct credential_plugin *credential_plugin_start(const json_t *exec, const json_t *cluster,
                                                  bool unattended, struct error *err)
{
    const char *mode = JSON_TEXT_AT(exec, "interactiveMode");
    bool interactive = !unattended && !text_equal(mode, "Never") && isatty(STDIN_FILENO);
    int ends[2];

    if (text_equal(mode, "Always") && !interactive) {
        error_set(err, "its interactiveMode is Always, but %s",
                  unattended ? "a daemon cannot ask anyone" : "standard input is not a terminal");
        return NULL;
    }

    AUTO_FREE char *request = describe_request(exec, cluster, interactive, err);
    if (!request)
        return NULL;
    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_set_errno(err, "make a pipe");
        return NULL;
    }

    AUTO_CLOSE int writer = ends[1];
    struct credential_plugin *plugin = xmalloc(sizeof *plugin);

    *plugin = (struct credential_plugin){ exec, interactive, unattended, .reader = ends[0] };
    fcntl(plugin->reader, F_SETFL, O_NONBLOCK);
    if (start(plugin, request, writer, err) == 0)
        return plugin;
    credential_plugin_free(plugin);
    return NULL;
}

void credential_plugin_free(struct credential_plugin *plugin)
{
    if (!plugin)
        return;
    if (plugin->pid > 0) {
        kill(plugin->leads_group ? -plugin->pid : plugin->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(plugin->pid, NULL, 0));
    }
    close(plugin->reader);
    buffer_release(&plugin->output);
    free(plugin);
}

/* The pipe's end is not waited for: a helper that the plugin leaves behind may keep it open. */
static int take_output(struct credential_plugin *plugin, struct error *err)
{
    char bytes[4096];
    ssize_t length;

    while ((length = read(plugin->reader, bytes, sizeof bytes)) > 0) {
        buffer_append(&plugin->output, bytes, (size_t)length);
        if (plugin->output.length > MAX_OUTPUT_BYTES)
            return error_set(err, "its output is larger than %d bytes", MAX_OUTPUT_BYTES);
    }
    return 0;
}

static int check_exit(struct credential_plugin *plugin, struct error *err)
{
    int status = 0;
    pid_t ended = waitpid(plugin->pid, &status, WNOHANG);

    if (ended == 0)
        return 0;
    plugin->pid = 0;
    if (ended < 0)
        return error_set_errno(err, "wait for it");
    if (WIFSIGNALED(status))
        return error_set(err, "it was killed by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) != 0)
        return error_set(err, "it exited with status %d", WEXITSTATUS(status));
    return 0;
}

static int parse_expiry(const char *text, int64_t *expires_us, struct error *err)
{
    struct tm fields = { 0 };
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &fields);

    if (rest)
        rest = strptime(rest + strspn(rest, ".0123456789"), "%z", &fields);
    if (!rest || *rest)
        return error_set(err, "expirationTimestamp \"%s\" is not an RFC 3339 time", text);

    long offset = fields.tm_gmtoff;

    *expires_us = (timegm(&fields) - offset) * INT64_C(1000000);
    return 0;
}

static int check_answer(const json_t *exec, const json_t *answer, struct error *err)
{
    const json_t *status = JSON_AT(answer, "status");
    const char *version = JSON_TEXT_AT(answer, "apiVersion");
    bool has_certificate = kubeconfig_text(status, "clientCertificateData") != NULL;
    bool has_key = kubeconfig_text(status, "clientKeyData") != NULL;

    if (!text_equal(JSON_TEXT_AT(answer, "kind"), "ExecCredential"))
        return error_set(err, "it did not print an ExecCredential as JSON");
    if (!text_equal(version, JSON_TEXT_AT(exec, "apiVersion")))
        return error_set(err, "it answered with apiVersion \"%s\", but the kubeconfig says %s",
                         version, JSON_TEXT_AT(exec, "apiVersion"));
    if (has_certificate != has_key)
        return error_set(err, "it gave only one of clientCertificateData and clientKeyData");
    if (!has_certificate && !kubeconfig_text(status, "token"))
        return error_set(err, "it gave neither a token nor a certificate");
    return 0;
}

int credential_plugin_poll(struct credential_plugin *plugin, json_t **status, int64_t *expires_us,
                           struct error *err)
{
    if (check_exit(plugin, err) < 0 || take_output(plugin, err) < 0)
        return -1;
    if (plugin->pid > 0)
        return 0;

    /* jansson's error would quote the output, which may hold a secret. */
    json_auto_t *answer = json_loadb(buffer_text(&plugin->output), plugin->output.length, 0, NULL);
    const char *expiry = kubeconfig_text(JSON_AT(answer, "status"), "expirationTimestamp");

    *expires_us = INT64_MAX;
    if (check_answer(plugin->exec, answer, err) < 0 ||
        (expiry && parse_expiry(expiry, expires_us, err) < 0))
        return -1;
    *status = json_incref(JSON_AT(answer, "status"));
    return 0;
}
