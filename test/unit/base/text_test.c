#include <kubefpga/base/text.h>

#include <openssl/evp.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void comparisons(void **state __attribute__((unused)))
{
    assert_true(text_equal(NULL, NULL) && text_equal("a", "a"));
    assert_false(text_equal("", NULL) || text_equal(NULL, "") || text_equal("a", "ab"));
    assert_true(text_starts_with("abc", "ab") && text_starts_with("", ""));
    assert_false(text_starts_with("ab", "abc") || text_starts_with("abc", "bc"));
    assert_true(text_ends_with("abc", "bc") && text_ends_with("abc", "abc"));
    assert_false(text_ends_with("bc", "abc") || text_ends_with("abc", "ab"));
}

static void copying_cuts_between_characters(void **state __attribute__((unused)))
{
    static const struct {
        const char *from;
        const char *to;
        bool fits;
    } cases[] = {
        { NULL, "", true },     { "abc", "abc", true }, { "abcd", "abc", false },
        { "abé", "ab", false }, { "😀", "", false },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char to[4] = "xxx";

        assert_int_equal(TEXT_COPY(to, cases[i].from), cases[i].fits);
        assert_string_equal(to, cases[i].to);
    }
}

static void trimming(void **state __attribute__((unused)))
{
    static const char *const cases[][2] = { { "", "" }, { " \n", "" }, { "\t a b\r\n", "a b" } };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *text = xstrdup(cases[i][0]);

        text_trim(text);
        assert_string_equal(text, cases[i][1]);
    }
}

static void only_valid_utf8_has_a_length(void **state __attribute__((unused)))
{
    static const struct {
        const char *text;
        size_t length;
    } cases[] = {
        { "a", 1 },
        { "é", 2 },
        { "€", 3 },
        { "\xf4\x8f\xbf\xbf", 4 }, /* the last code point */
        { "\xf4\x90\x80\x80", 0 }, /* one beyond it */
        { "\xc0\x80", 0 },         /* overlong */
        { "\xed\xa0\x80", 0 },     /* a surrogate */
        { "\xe2\x82", 0 },         /* cut short */
        { "\xc3z", 0 },
        { "\x80", 0 },
        { "", 0 },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_int_equal(text_utf8_char_length(cases[i].text, strlen(cases[i].text)),
                         cases[i].length);
}

static void hex(void **state __attribute__((unused)))
{
    char digits[7];

    text_hex_encode("\x00\x9f\xa0", 3, digits);
    assert_string_equal(digits, "009fa0");
}

static void base64_both_ways(void **state __attribute__((unused)))
{
    static const char *const cases[][2] = {
        { "", "" }, { "a", "YQ==" }, { "ab", "YWI=" }, { "abc", "YWJj" }, { "\xfb\xff", "+/8=" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_BUFFER struct buffer encoded = { 0 };
        AUTO_BUFFER struct buffer decoded = { 0 };

        text_base64_encode(cases[i][0], strlen(cases[i][0]), &encoded);
        assert_string_equal(buffer_text(&encoded), cases[i][1]);
        assert_true(text_base64_decode(cases[i][1], &decoded));
        assert_int_equal(decoded.length, strlen(cases[i][0]));
        assert_string_equal(buffer_text(&decoded), cases[i][0]);
    }
}

static void base64_of_every_length_and_byte(void **state __attribute__((unused)))
{
    unsigned char bytes[300], expected[404];

    for (size_t length = 0; length < sizeof bytes; length++) {
        AUTO_BUFFER struct buffer encoded = { 0 };

        bytes[length] = (unsigned char)(length * 37);
        EVP_EncodeBlock(expected, bytes, (int)length);
        text_base64_encode(bytes, length, &encoded);
        assert_string_equal(encoded.data, (char *)expected);
        assert_int_equal(encoded.length, strlen(encoded.data));
    }
}

static void bad_base64_adds_nothing(void **state __attribute__((unused)))
{
    static const char *const cases[] = { "YQ", "Y!==", "YWJj-YWJj", "YQ==YQ==", "====" };
    AUTO_BUFFER struct buffer decoded = { 0 };

    assert_true(text_base64_decode(" YW\r\nJj\n", &decoded));
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_false(text_base64_decode(cases[i], &decoded));
        assert_string_equal(decoded.data, "abc");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(comparisons),
        cmocka_unit_test(copying_cuts_between_characters),
        cmocka_unit_test(trimming),
        cmocka_unit_test(only_valid_utf8_has_a_length),
        cmocka_unit_test(hex),
        cmocka_unit_test(base64_both_ways),
        cmocka_unit_test(base64_of_every_length_and_byte),
        cmocka_unit_test(bad_base64_adds_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
