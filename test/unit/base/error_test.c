#include <kubefpga/base/error.h>

#include <errno.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void wrapping_keeps_the_code_and_setting_clears_it(void **state __attribute__((unused)))
{
    struct error err = { 0 };

    errno = ENOENT;
    assert_int_equal(error_set_errno(&err, "open %s", "a"), -1);
    assert_int_equal(error_wrap(&err, "load"), -1);
    assert_string_equal(err.text, "load: open a: No such file or directory");
    assert_int_equal(err.code, ENOENT);

    assert_int_equal(error_set_code(&err, 404, "gone"), -1);
    assert_int_equal(err.code, 404);
    assert_int_equal(error_set(&err, "it is %s", err.text), -1);
    assert_string_equal(err.text, "it is gone");
    assert_int_equal(err.code, 0);
}

static void long_text_is_cut_at_its_end(void **state __attribute__((unused)))
{
    struct error err = { 0 };

    error_set(&err, "%5000s", "cause");
    error_wrap(&err, "context");
    assert_int_equal(strlen(err.text), sizeof err.text - 1);
    assert_memory_equal(err.text, "context: ", 9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrapping_keeps_the_code_and_setting_clears_it),
        cmocka_unit_test(long_text_is_cut_at_its_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
