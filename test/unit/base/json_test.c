#include <kubefpga/base/json.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void paths_tolerate_anything(void **state __attribute__((unused)))
{
    json_auto_t *object = json_pack("{s:{s:s, s:i, s:n}}", "a", "text", "x", "number", 1, "null");

    assert_string_equal(JSON_TEXT_AT(object, "a", "text"), "x");
    assert_int_equal(json_integer_value(JSON_AT(object, "a", "number")), 1);
    assert_string_equal(JSON_TEXT_AT(object, "a", "number"), "");
    assert_null(JSON_AT(object, "a", "null", "deeper"));
    assert_null(JSON_AT(object, "absent", "text"));
    assert_null(JSON_AT(NULL, "a"));
}

static void lossy_strings_replace_only_bad_bytes(void **state __attribute__((unused)))
{
    json_auto_t *text = json_string_lossy("é\"\n\xff");

    assert_string_equal(json_string_value(text), "é\"\n\ufffd");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_tolerate_anything),
        cmocka_unit_test(lossy_strings_replace_only_bad_bytes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
