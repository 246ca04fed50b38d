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

static void appended_text_is_janssons_own(void **state __attribute__((unused)))
{
    json_auto_t *value =
        json_loads("{\"b\":[1,10,-1,-2.5,true,false,null,[],{}],\"ab\":\"long enough for a vector: "
                   "\\\"é\\\\/\","
                   "\"a\":{\"\\t\":\"\\u001f\\u0000\\n\\u007f\",\"\":\"\"},\"é\":0,"
                   "\"9\":9,\"8\":8,\"7\":7,\"6\":6,\"5\":5}",
                   JSON_ALLOW_NUL, NULL);
    AUTO_FREE char *expected = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS);
    AUTO_BUFFER struct buffer text = { 0 };

    json_append(&text, value);
    assert_string_equal(text.data, expected);
    buffer_release(&text);
    json_append(&text, NULL);
    assert_string_equal(text.data, "null");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(appended_text_is_janssons_own),
        cmocka_unit_test(paths_tolerate_anything),
        cmocka_unit_test(lossy_strings_replace_only_bad_bytes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
