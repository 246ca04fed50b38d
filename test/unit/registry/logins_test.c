#include <kubefpga/registry/logins.h>

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* Each key's user is the key itself, and the password tells the configs apart. */
static json_t *config_of(const char *keys, const char *password)
{
    AUTO_FREE char *copy = xstrdup(keys);
    json_t *auths = json_object();

    for (char *rest = copy; rest;) {
        const char *key = strsep(&rest, " ");

        json_object_set_new(auths, key,
                            json_pack("{s:s, s:s}", "username", key, "password", password));
    }
    return json_pack("{s:o}", "auths", auths);
}

static struct reference parse(const char *url)
{
    struct reference reference;
    struct error err = { 0 };

    assert_int_equal(reference_parse(url, &reference, &err), 0);
    return reference;
}

/* Releases them. */
static void assert_logins(struct logins *logins, const char *expected)
{
    AUTO_BUFFER struct buffer found = { 0 };

    for (size_t i = 0; i < logins->count; i++)
        buffer_printf(&found, "%s%s", i > 0 ? " " : "", logins->items[i].user_and_password);
    logins_release(logins);
    assert_string_equal(buffer_text(&found), expected);
}

static void pull_secrets_are_matched_as_kubelet_does(void **state)
{
    static const char *const cases[][3] = {
        { "oci://r.test/a", "r.test r.test:443 x.r.test test", "r.test:" },
        { "oci://r.test:5000/a", "r.test r.test:500 r.test:5000", "r.test:5000:" },
        { "oci://r.test/a", "http://r.test/v2/", "http://r.test/v2/:" },
        { "oci://r.test/a/b", "r.test r.test/a/b r.test/b r.test/v1/a",
          "r.test/a/b: r.test/v1/a: r.test:" },
        { "oci://eu.r.test/a", "*.test *.r.test e*.*.test *", "e*.*.test: *.r.test:" },
        { "oci://[::1]:5000/a", "[::1]:5000 [::1]", "[::1]:5000:" },
        { "oci://top", "https://index.docker.io/v1/", "https://index.docker.io/v1/:" },
        { "oci://top", "index.docker.io docker.io/library", "docker.io/library:" },
        { "oci://r.test/a", "https://index.docker.io/v1/", "" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        json_auto_t *configs = json_pack("[o]", config_of(cases[i][1], ""));
        const struct reference reference = parse(cases[i][0]);
        struct logins logins = { 0 };

        logins_match_as_kubelet(configs, &reference, &logins);
        assert_logins(&logins, cases[i][2]);
    }
}

static void the_closer_key_comes_first_and_then_the_earlier_secret(void **state)
{
    json_auto_t *configs =
        json_pack("[o, o]", config_of("r.test", "1"), config_of("r.test r.test/a", "2"));
    const struct reference reference = parse("oci://r.test/a");
    struct logins logins = { 0 };

    (void)state;
    logins_match_as_kubelet(configs, &reference, &logins);
    assert_logins(&logins, "r.test/a:2 r.test:1 r.test:2");
}

static void a_users_config_is_matched_as_docker_does(void **state)
{
    static const char *const cases[][3] = {
        { "oci://r.test/a", "https://r.test/v1/ r.test", "r.test:" },
        { "oci://r.test/a", "*.test r.test:5000 https://r.test/b", "https://r.test/b:" },
        { "oci://top", "r.test https://index.docker.io/v1/", "https://index.docker.io/v1/:" },
        { "oci://top", "docker.io", "docker.io:" },
        { "oci://r.test/a", "https://index.docker.io/v1/", "" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        json_auto_t *config = config_of(cases[i][1], "");
        const struct reference reference = parse(cases[i][0]);
        struct logins logins = { 0 };

        assert_null(logins_match_as_docker(config, &reference, &logins));
        assert_logins(&logins, cases[i][2]);
    }
}

static void an_entry_may_have_any_of_its_forms(void **state)
{
    static const char *const cases[][2] = {
        { "{\"auth\": \"YTpwOnc=\", \"username\": \"x\", \"password\": \"y\"}", "a:p:w" },
        { "{\"auth\": \"YTpwOnc\"}", "a:p:w" },
        { "{\"auth\": \"YTpiCg==\\n\"}", "a:b" },
        { "{\"auth\": \"\", \"Username\": \"a\", \"Password\": \"b\"}", "a:b" },
        { "{\"auth\": \"bm8gY29sb24=\"}", "" },
        { "{}", "" },
        { "null", "" },
    };
    const struct reference reference = parse("oci://r.test/a");

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *text = xasprintf("{\"auths\": {\"r.test\": %s}}", cases[i][0]);
        struct logins logins = { 0 };
        json_auto_t *config = logins_parse_config(text, strlen(text), &logins.problem);

        assert_non_null(config);
        logins_match_as_docker(config, &reference, &logins);
        assert_logins(&logins, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pull_secrets_are_matched_as_kubelet_does),
        cmocka_unit_test(the_closer_key_comes_first_and_then_the_earlier_secret),
        cmocka_unit_test(a_users_config_is_matched_as_docker_does),
        cmocka_unit_test(an_entry_may_have_any_of_its_forms),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
