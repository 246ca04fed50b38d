#include "http/hop.h"

#include "../base/scratch.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define USER_A_PASSWORD_B "Authorization: Basic YTpi"

/* One download's redirects, in order. Nothing is contacted. */
static void credentials_stay_with_their_origin(void **state)
{
    static const struct {
        const char *url;
        const char *origin;
        const char *authorization;
    } hops[] = {
        { "https://files.test/a?b", "https://files.test", "Authorization: Bearer secure" },
        { "HTTPS://Files.Test:443/", "https://files.test", "Authorization: Bearer secure" },
        { "https://files.test:8443/", "https://files.test:8443", USER_A_PASSWORD_B },
        { "https://files.test:444/", "https://files.test:444", "" },
        { "http://files.test/", "http://files.test", "" },
        { "http://files.test:443/", "http://files.test:443", "" },
        { "https://sub.files.test/", "https://sub.files.test", "" },
        { "https://files.test_8443/", "https://files.test_8443", "" },
        { "http://plain.test/", "http://plain.test", "Authorization: Basic cGxhaW4=" },
        { "https://a:b@other.test/", "https://other.test", USER_A_PASSWORD_B },
        { "https://other.test/next", "https://other.test", USER_A_PASSWORD_B },
        { "http://other.test/", "http://other.test", "" },
        { "https://other.test/back", "https://other.test", "" },
        { "https://a:%62@files.test/", "https://files.test", USER_A_PASSWORD_B },
    };
    AUTO_HOP struct hop hop = { 0 };

    (void)state;
    scratch_write("secret/files.test", "Bearer secure\r\n");
    scratch_write("secret/files.test_8443", "a:b");
    scratch_write("secret/http_plain.test", "Basic cGxhaW4=");
    for (size_t i = 0; i < ARRAY_SIZE(hops); i++) {
        struct error err = { 0 };

        if (hop_advance(&hop, hops[i].url, "secret", &err) < 0)
            fail_msg("%s: %s", hops[i].url, err.text);
        assert_string_equal(hop.origin, hops[i].origin);
        assert_string_equal(hop.authorization ?: "", hops[i].authorization);
        assert_null(strchr(hop.url, '@'));
    }
}

static void errors_quote_neither_the_url_nor_the_credentials(void **state)
{
    static const char *const cases[][2] = {
        { "ftp://a:b@files.test/", "the URL is neither https nor http" },
        { "file:///a", "the URL is neither https nor http" },
        { "https://bare.test/",
          "credentials in secret/bare.test: it is neither USER:PASSWORD nor \"Bearer TOKEN\"" },
    };

    (void)state;
    scratch_write("secret/bare.test", "token");
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_HOP struct hop hop = { 0 };
        struct error err = { 0 };

        assert_int_equal(hop_advance(&hop, cases[i][0], "secret", &err), -1);
        assert_string_equal(err.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(credentials_stay_with_their_origin),
        cmocka_unit_test(errors_quote_neither_the_url_nor_the_credentials),
    };

    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
