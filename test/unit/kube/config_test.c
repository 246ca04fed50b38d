#include <kubefpga/kube/config.h>

#include "../base/scratch.h"
#include "kube/credentials.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define SECOND_US INT64_C(1000000)
#define SERVER "server: https://127.0.0.1:1"
#define EXEC_VERSION "client.authentication.k8s.io/v1"
#define PRINTS(status)                                                                             \
    "exec: {apiVersion: " EXEC_VERSION ", command: echo, args: ['{\"kind\": \"ExecCredential\", "  \
    "\"apiVersion\": \"" EXEC_VERSION "\", \"status\": {" status "}}']}"

static int enter_clean(void **state)
{
    unsetenv("KUBECONFIG");
    unsetenv("KUBERNETES_SERVICE_HOST");
    setenv("KUBERNETES_SERVICE_PORT", "443", 1);
    setenv("KUBEFPGA_SERVICE_ACCOUNT_DIR", "account", 1);
    setenv("HOME", "home", 1);
    return scratch_enter(state);
}

static void write_config(const char *path, const char *cluster, const char *user)
{
    AUTO_FREE char *text = xasprintf("current-context: x\n"
                                     "contexts: [{name: x, context: {cluster: c, user: u}}]\n"
                                     "clusters: [{name: c, cluster: {%s}}]\n"
                                     "users: [{name: u, user: {%s}}]\n",
                                     cluster, user);

    scratch_write(path, text);
}

static struct kube_config *load(const char *path, const char *context)
{
    struct error err = { 0 };
    struct kube_config *config =
        kube_config_load(&(struct kube_flags){ .kubeconfig = path, .context = context }, &err);

    if (!config) {
        fail_msg("%s", err.text);
        abort();
    }
    return config;
}

static void expect_server(const char *path, const char *context, const char *server,
                          const char *namespace)
{
    AUTO(kube_config_free) struct kube_config *config = load(path, context);

    assert_string_equal(config->server, server);
    assert_string_equal(config->default_namespace, namespace);
    assert_int_equal(config->in_cluster, text_equal(namespace, "own"));
}

/* The failure may come from loading, or from the first use. */
static void expect_failure(const char *path, const char *context, const char *message)
{
    struct error err = { 0 };
    AUTO(kube_config_free)
    struct kube_config *config =
        kube_config_load(&(struct kube_flags){ .kubeconfig = path, .context = context }, &err);
    AUTO_CREDENTIALS struct kube_credentials credentials = { 0 };

    assert_true(!config ||
                kube_config_credentials(config, INT64_MAX, NULL, &credentials, &err) < 0);
    if (!strstr(err.text, message))
        fail_msg("wanted \"%s\" in \"%s\"", message, err.text);
}

/* Returns the generation. */
static uint64_t expect_headers(const struct kube_config *config, int64_t now_us, const char *lines)
{
    AUTO_CREDENTIALS struct kube_credentials credentials = { 0 };
    AUTO_BUFFER struct buffer joined = { 0 };
    struct error err = { 0 };

    while (kube_identity_credentials(config->identity, now_us, &credentials, &err) < 0) {
        if (err.code != IDENTITY_PENDING)
            fail_msg("%s", err.text);
        sched_yield();
    }
    for (size_t i = 0; i < credentials.header_count; i++)
        buffer_printf(&joined, "%s%s", i > 0 ? "\n" : "", credentials.headers[i]);
    assert_string_equal(buffer_text(&joined), lines);
    return credentials.generation;
}

static void sources_are_tried_in_order(void **state __attribute__((unused)))
{
    expect_failure(NULL, NULL, "no cluster is configured");
    setenv("KUBERNETES_SERVICE_HOST", "::1", 1);
    expect_failure(NULL, NULL, "automountServiceAccountToken");

    write_config("home/.kube/config", "server: home.invalid/", "");
    expect_server(NULL, NULL, "https://home.invalid", "default");

    scratch_write("account/token", "secret");
    scratch_write("account/ca.crt", "");
    scratch_write("account/namespace", "own\n");
    expect_server(NULL, NULL, "https://[::1]:443", "own");
    expect_server(NULL, "x", "https://home.invalid", "default");

    setenv("KUBECONFIG", "listed", 1);
    expect_failure(NULL, NULL, "no file in $KUBECONFIG exists");
    write_config("listed", "server: https://listed.invalid/path", "");
    expect_server(NULL, NULL, "https://listed.invalid/path", "default");

    expect_failure("named", NULL, "open named: No such file");
    write_config("named", "server: http://named.invalid", "");
    expect_server("named", NULL, "http://named.invalid", "default");
}

static void the_first_file_to_define_a_name_wins(void **state)
{
    scratch_write("empty", "");
    scratch_write("first", "clusters: [{name: c, cluster: {server: first.invalid}}]\nusers: null\n"
                           "contexts: [{name: other, context: {cluster: c, namespace: team}}]");
    write_config("second/config", "server: second.invalid, proxy-url: unused", "tokenFile: token");
    scratch_write("second/token", "beside");
    scratch_write("third", "current-context: other");
    setenv("KUBECONFIG", "absent::empty:first:second/config:third", 1);

    AUTO(kube_config_free) struct kube_config *config = load(NULL, NULL);

    assert_null(config->proxy_url);
    assert_int_equal(chdir("/"), 0);
    expect_headers(config, 0, "Authorization: Bearer beside");
    assert_int_equal(chdir(*state), 0);
    expect_server(NULL, "other", "https://first.invalid", "team");
    expect_failure(NULL, "typo", "context \"typo\" does not exist (contexts: x, other)");
}

static void users_become_headers(void **state __attribute__((unused)))
{
    static const char *const cases[][3] = {
        { SERVER, "", "" },
        { SERVER, "token: a", "Authorization: Bearer a" },
        { "server: http://127.0.0.1:1", "token: a, as: b", "Impersonate-User: b" },
        { SERVER, "token: a, tokenFile: absent", "Authorization: Bearer a" },
        { SERVER, "token: a, " PRINTS("\"token\": \"b\""), "Authorization: Bearer a" },
        { SERVER, "username: a, password: b", "Authorization: Basic YTpi" },
        { SERVER, "auth-provider: {name: oidc, config: {id-token: a}}", "Authorization: Bearer a" },
        { SERVER, "as: a, as-uid: b, as-groups: [c, d], as-user-extra: {e/f: [g]}",
          "Impersonate-User: a\nImpersonate-Uid: b\nImpersonate-Group: c\nImpersonate-Group: d\n"
          "Impersonate-Extra-e%2Ff: g" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        write_config("config", cases[i][0], cases[i][1]);

        AUTO(kube_config_free) struct kube_config *config = load("config", NULL);

        expect_headers(config, 0, cases[i][2]);
    }
}

static void bad_settings_name_their_cause(void **state __attribute__((unused)))
{
    static const char *const cases[][3] = {
        { "", "", "cluster \"c\" has no server" },
        { "server: ftp://a", "", "not an https:// or http:// URL" },
        { "server: [a]", "", "config:3: server must be text" },
        { SERVER ", certificate-authority: absent", "", "/absent: No such file" },
        { SERVER ", certificate-authority-data: REDACTED!", "", "must be base64" },
        { SERVER ", certificate-authority: a, insecure-skip-tls-verify: yes", "", "both" },
        { SERVER, "client-certificate: a", "no client-key" },
        { SERVER, "client-certificate-data: YQ==, client-key: absent", "read the client key" },
        { SERVER, "tokenFile: /dev/null", "/dev/null is empty" },
        { SERVER, "token: \"a\\nb\"", "more than one line" },
        { SERVER, "token: a, username: b", "both a token and a username" },
        { SERVER, "as-groups: [a]", "only with a user" },
        { SERVER, "as: a, as-user-extra: {b: c}", "as-user-extra must be a map of lists" },
        { SERVER, "auth-provider: {name: gcp}", "use an exec plugin" },
        { SERVER, "exec: {args: [1]}", "config:4: args must be a list of text" },
        { SERVER, "exec: {}", "exec has no command" },
        { SERVER, "exec: {command: a, apiVersion: v1alpha1}", "v1 or v1beta1" },
        { SERVER, "exec: {apiVersion: " EXEC_VERSION ", command: ./a, installHint: Get it}",
          "not installed. Get it" },
        { SERVER, "exec: {apiVersion: " EXEC_VERSION ", command: 'false'}", "status 1" },
        { SERVER, "exec: {apiVersion: " EXEC_VERSION ", command: 'yes'}", "larger than" },
        { SERVER, "exec: {apiVersion: " EXEC_VERSION ", command: echo}", "ExecCredential" },
        { SERVER, PRINTS(""), "neither a token nor a certificate" },
        { SERVER, PRINTS("\"clientKeyData\": \"a\""), "only one of" },
        { SERVER, PRINTS("\"token\": \"a\", \"expirationTimestamp\": \"soon\""), "RFC 3339" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        write_config("config", cases[i][0], cases[i][1]);
        expect_failure("config", NULL, cases[i][2]);
    }
}

static void bad_files_name_their_cause(void **state __attribute__((unused)))
{
    static const char *const cases[][2] = {
        { "", "no current-context" },
        { "kind: Pod", "this is a Pod, not a kubeconfig" },
        { "users:\n- name: a\n- name: a", "config:3: a second user is named \"a\"" },
        { "current-context: x\ncontexts: [{name: x, context: {cluster: c}}]",
          "cluster \"c\" of context \"x\" does not exist" },
        { "current-context: x\ncontexts: [{name: x, context: {cluster: c, user: u}}]\n"
          "clusters: [{name: c}]",
          "user \"u\" of context \"x\" does not exist" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        scratch_write("config", cases[i][0]);
        expect_failure("config", NULL, cases[i][1]);
    }
}

static void a_token_file_is_reread_when_due_or_refused(void **state __attribute__((unused)))
{
    write_config("config", SERVER, "tokenFile: token");
    scratch_write("token", " one\n");

    AUTO(kube_config_free) struct kube_config *config = load("config", NULL);
    struct kube_credentials first = { .generation =
                                          expect_headers(config, 0, "Authorization: Bearer one") };

    scratch_write("token", "two");
    expect_headers(config, 49 * SECOND_US, "Authorization: Bearer one");
    kube_config_invalidate(config, &first);
    expect_headers(config, 50 * SECOND_US - 1, "Authorization: Bearer two");

    /* A late 401 for the first token says nothing of the second. */
    scratch_write("token", "three");
    kube_config_invalidate(config, &first);
    expect_headers(config, 51 * SECOND_US, "Authorization: Bearer two");
    expect_headers(config, 100 * SECOND_US, "Authorization: Bearer three");

    assert_int_equal(unlink("token"), 0);
    expect_headers(config, 200 * SECOND_US, "Authorization: Bearer three");
}

static void a_plugin_runs_again_only_at_expiry(void **state __attribute__((unused)))
{
    write_config(
        "config", SERVER,
        PRINTS("\"token\": \"a\", \"expirationTimestamp\": \"1970-01-01T02:10:00.5+02:00\""));

    AUTO(kube_config_free) struct kube_config *config = load("config", NULL);

    assert_int_equal(expect_headers(config, 0, "Authorization: Bearer a"), 1);
    assert_int_equal(expect_headers(config, 599 * SECOND_US, "Authorization: Bearer a"), 1);
    assert_int_equal(expect_headers(config, 601 * SECOND_US, "Authorization: Bearer a"), 2);
}

static struct kube_config *load_with_plugin(const char *script, bool unattended)
{
    struct error err = { 0 };

    scratch_write("plugin", script);
    write_config("config", SERVER,
                 "exec: {apiVersion: " EXEC_VERSION ", command: sh, args: [plugin]}");
    return kube_config_load(&(struct kube_flags){ "config", .unattended = unattended }, &err);
}

/* The plugin's child holds the FIFO open, so its end shows that the child is gone too. */
static void a_daemons_plugin_is_killed_with_its_children(void **state __attribute__((unused)))
{
    AUTO(kube_config_free)
    struct kube_config *config = load_with_plugin("sleep 1000 >alive & wait", true);
    AUTO_CREDENTIALS struct kube_credentials none = { 0 };
    struct error err = { 0 };
    char byte;

    assert_int_equal(mkfifo("alive", 0600), 0);
    kube_identity_credentials(config->identity, 0, &none, &err);
    AUTO_CLOSE int alive = open("alive", O_RDONLY | O_CLOEXEC);

    kube_identity_credentials(config->identity, 29 * SECOND_US, &none, &err);
    assert_int_equal(err.code, IDENTITY_PENDING);
    kube_identity_credentials(config->identity, 30 * SECOND_US, &none, &err);
    assert_string_equal(err.text,
                        "credential plugin sh: it did not answer within 30 s, and was killed");
    assert_int_equal(read(alive, &byte, 1), 0);
}

static void a_login_outlasts_the_callers_that_give_up(void **state __attribute__((unused)))
{
    AUTO(kube_config_free)
    struct kube_config *config = load_with_plugin("cat answer", false);
    AUTO(stop_free) struct stop *stop = stop_new();
    AUTO_CREDENTIALS struct kube_credentials none = { 0 };
    struct error err = { 0 };

    assert_int_equal(mkfifo("answer", 0600), 0);
    assert_int_equal(kube_config_credentials(config, clock_monotonic_ms(), NULL, &none, &err), -1);
    stop_trigger(stop);
    assert_int_equal(kube_config_credentials(config, INT64_MAX, stop, &none, &err), -1);
    kube_identity_credentials(config->identity, clock_wall_us() + 3600 * SECOND_US, &none, &err);
    assert_int_equal(err.code, IDENTITY_PENDING);

    AUTO_CLOSE int answer = open("answer", O_WRONLY | O_CLOEXEC);
    dprintf(answer, "{\"kind\": \"ExecCredential\", \"apiVersion\": \"" EXEC_VERSION
                    "\", \"status\": {\"token\": \"a\"}}");
    close(STEAL_FD(answer));
    expect_headers(config, 0, "Authorization: Bearer a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(sources_are_tried_in_order, enter_clean, scratch_leave),
        cmocka_unit_test_setup_teardown(the_first_file_to_define_a_name_wins, enter_clean,
                                        scratch_leave),
        cmocka_unit_test_setup_teardown(users_become_headers, enter_clean, scratch_leave),
        cmocka_unit_test_setup_teardown(bad_settings_name_their_cause, enter_clean, scratch_leave),
        cmocka_unit_test_setup_teardown(bad_files_name_their_cause, enter_clean, scratch_leave),
        cmocka_unit_test_setup_teardown(a_token_file_is_reread_when_due_or_refused, enter_clean,
                                        scratch_leave),
        cmocka_unit_test_setup_teardown(a_plugin_runs_again_only_at_expiry, enter_clean,
                                        scratch_leave),
        cmocka_unit_test_setup_teardown(a_daemons_plugin_is_killed_with_its_children, enter_clean,
                                        scratch_leave),
        cmocka_unit_test_setup_teardown(a_login_outlasts_the_callers_that_give_up, enter_clean,
                                        scratch_leave),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
