#include <kubefpga/registry/reference.h>

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define DIGEST "@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define HUB "https://registry-1.docker.io/v2/"

/* Nothing is contacted. */
static void names_are_read_as_docker_reads_them(void **state)
{
    static const char *const cases[][3] = {
        { "oci://r.test/a/b:v1", "oci://r.test/a/b:v1", "https://r.test/v2/a/b" },
        { "oci+http://r:5000/a", "oci+http://r:5000/a:latest", "http://r:5000/v2/a" },
        { "oci://R.Test/a__b--c" DIGEST, "oci://r.test/a__b--c" DIGEST,
          "https://r.test/v2/a__b--c" },
        { "oci://localhost/a:V_1" DIGEST, "oci://localhost/a:V_1" DIGEST,
          "https://localhost/v2/a" },
        { "oci://Registry/a:1", "oci://Registry/a:1", "https://Registry/v2/a" },
        { "oci://[::1]:5000/a:1", "oci://[::1]:5000/a:1", "https://[::1]:5000/v2/a" },
        { "oci://top", "oci://docker.io/library/top:latest", HUB "library/top" },
        { "oci://team/top:1", "oci://docker.io/team/top:1", HUB "team/top" },
        { "oci://docker.io/top:1", "oci://docker.io/library/top:1", HUB "library/top" },
        { "oci://index.docker.io/team/top:1", "oci://docker.io/team/top:1", HUB "team/top" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct reference reference;
        struct error err = { 0 };

        if (reference_parse(cases[i][0], &reference, &err) < 0)
            fail_msg("%s: %s", cases[i][0], err.text);

        AUTO_FREE char *full = reference_format(&reference);
        AUTO_FREE char *url = reference_api_url(&reference);

        assert_string_equal(full, cases[i][1]);
        assert_string_equal(url, cases[i][2]);
    }
}

static void mistakes_are_named_and_not_quoted(void **state)
{
    static const char *const cases[][2] = {
        { "oci://me:secret@r.test/a", "user or password" },
        { "oci://r.test/a@sha256:secret", "its digest" },
        { "oci://r.test/a" DIGEST "0", "its digest" },
        { "oci://r.test:secret/a", "HOST:PORT" },
        { "oci://r.test/a/../secret", "its repository" },
        { "oci://r.test/A", "its repository" },
        { "oci://r.test/", "its repository" },
        { "oci://r.test/a:1?secret", "its tag" },
        { "oci://r.test/a:", "its tag" },
        { "oci+http://registry/a", "names no host" },
        { "oci://r.test:5000", "names no repository" },
        { "https://r.test/a", "begins with oci://" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct reference reference;
        struct error err = { 0 };

        if (reference_parse(cases[i][0], &reference, &err) == 0 || !strstr(err.text, cases[i][1]) ||
            strstr(err.text, "secret"))
            fail_msg("%s: %s", cases[i][0], err.text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_read_as_docker_reads_them),
        cmocka_unit_test(mistakes_are_named_and_not_quoted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
