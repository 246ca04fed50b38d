#include <kubefpga/base/buffer.h>

#include <string.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void an_unused_buffer_is_empty_text(void **state __attribute__((unused)))
{
    struct buffer buffer = { 0 };

    buffer_consume(&buffer, 0);
    assert_string_equal(buffer_text(&buffer), "");

    AUTO_FREE char *taken = buffer_take(&buffer);

    assert_string_equal(taken, "");
}

static void growing_keeps_the_contents_terminated(void **state __attribute__((unused)))
{
    AUTO_BUFFER struct buffer buffer = { 0 };

    for (size_t i = 1; i <= 1000; i++) {
        buffer_printf(&buffer, "%zu", i % 10);
        assert_int_equal(strlen(buffer.data), i);
    }
    buffer_append_text(&buffer, "end");
    buffer_consume(&buffer, 997);
    assert_string_equal(buffer.data, "890end");

    AUTO_FREE char *taken = buffer_take(&buffer);

    assert_string_equal(taken, "890end");
    assert_int_equal(buffer.length, 0);
}

static void json_strings_are_escaped(void **state __attribute__((unused)))
{
    static const struct {
        const char *text;
        size_t length;
        const char *json;
    } cases[] = {
        { "", 0, "\"\"" },
        { "a\"b\\", 4, "\"a\\\"b\\\\\"" },
        { "\n\t\0", 3, "\"\\n\\u0009\\u0000\"" },
        { "é", 2, "\"é\"" },
        { "é", 1, "\"\\ufffd\"" },
        { "\xffz", 2, "\"\\ufffdz\"" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_BUFFER struct buffer buffer = { 0 };

        buffer_append_json_string(&buffer, cases[i].text, cases[i].length);
        assert_string_equal(buffer.data, cases[i].json);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unused_buffer_is_empty_text),
        cmocka_unit_test(growing_keeps_the_contents_terminated),
        cmocka_unit_test(json_strings_are_escaped),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
