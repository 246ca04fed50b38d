#include <kubefpga/base/shared_text.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static void a_text_has_one_copy_until_its_last_user_goes(void **state __attribute__((unused)))
{
    char text[] = "a";
    const char *first = text_share(text);
    const char *second = text_share("a");

    text[0] = 'b';
    const char *other = text_share(text);
    assert_ptr_equal(first, second);
    text_unshare(first);
    assert_string_equal(second, "a");
    assert_string_equal(other, "b");
    text_unshare(second);
    text_unshare(other);
    text_unshare(text_share(""));
    text_unshare(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_text_has_one_copy_until_its_last_user_goes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
