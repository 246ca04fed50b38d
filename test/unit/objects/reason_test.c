#include <kubefpga/objects/reason.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void every_reason_comes_back_from_kubelets_message(void **state)
{
    (void)state;
    for (enum reason reason = REASON_NONE + 1; reason <= REASON_LOAD_FAILED; reason++) {
        struct error err = { 0 };
        const char *sentence = NULL;

        error_set(&err, "a user's [LoadFailed] file");
        reason_prefix(reason, &err);
        error_wrap(&err, "rpc error: code = Unknown desc");
        assert_int_equal(reason_find(err.text, &sentence), reason);
        assert_string_equal(sentence, "a user's [LoadFailed] file");
    }
}

static void other_messages_have_none(void **state)
{
    static const char *const messages[] = { "", "[", "[] x", "[Missing]", "[x] [Missing] y" };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(messages); i++) {
        const char *sentence = NULL;

        assert_int_equal(reason_find(messages[i], &sentence), REASON_NONE);
        assert_ptr_equal(sentence, messages[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_reason_comes_back_from_kubelets_message),
        cmocka_unit_test(other_messages_have_none),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
