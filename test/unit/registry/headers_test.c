#include "registry/headers.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void challenges_are_parsed(void **state)
{
    static const struct {
        const char *header;
        enum challenge_scheme scheme;
        const char *realm;
        const char *scope;
    } cases[] = {
        { "", CHALLENGE_NONE, "", "" },
        { "Negotiate abc==", CHALLENGE_NONE, "", "" },
        { "basic realm=\"Bearer realm=x\"", CHALLENGE_BASIC, "", "" },
        { "Bearer realm=\"r\",scope=\"a:pull,push\"", CHALLENGE_BEARER, "r", "a:pull,push" },
        { "BEARER Scope = a , REALM=\"\\\"r\"", CHALLENGE_BEARER, "\"r", "a" },
        { "Basic realm=\"b\", Bearer realm=\"r\"", CHALLENGE_BEARER, "r", "" },
        { "Bearer scope=\"a\", Basic realm=\"b\"", CHALLENGE_BEARER, "", "a" },
        { "Bearer realm=\"cut short\\", CHALLENGE_BEARER, "cut short\\", "" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_CHALLENGE struct challenge challenge = challenge_parse(cases[i].header);

        assert_int_equal(challenge.scheme, cases[i].scheme);
        assert_string_equal(challenge.realm ?: "", cases[i].realm);
        assert_string_equal(challenge.scope ?: "", cases[i].scope);
    }
}

static void only_the_query_of_the_next_page_is_taken(void **state)
{
    static const char *const cases[][2] = {
        { "", "" },
        { "</v2/a?n=1>; rel=\"prev\"", "" },
        { "</v2/a?n=1>; rel=\"prev\", <https://elsewhere.test/?n=3>; rel=next", "?n=3" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *query = link_next_query(cases[i][0]);

        assert_string_equal(query ?: "", cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(challenges_are_parsed),
        cmocka_unit_test(only_the_query_of_the_next_page_is_taken),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
