#include <kubefpga/objects/bitstream_report.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static struct bitstream_reports *report(const char *state, const char *message)
{
    json_auto_t *array = json_pack("[o]", bitstream_report_to_json("fft", "aa", state, message));

    return bitstream_reports_from_json(array);
}

static const char *message_in(const struct bitstream_reports *reports)
{
    return bitstream_reports_find(reports, bitstream_report_key("fft", "aa"))->failure->message;
}

static void only_equal_reports_share_a_copy_which_outlasts_its_first_user(void **state)
{
    struct bitstream_reports *first = report("Stalled", "slow");
    struct bitstream_reports *equal = report("Stalled", "slow");
    struct bitstream_reports *other = report("Stalled", "slower");

    (void)state;
    assert_ptr_equal(first, equal);
    bitstream_reports_free(first);
    assert_string_equal(message_in(equal), "slow");
    assert_string_equal(message_in(other), "slower");
    bitstream_reports_free(equal);
    bitstream_reports_free(other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_equal_reports_share_a_copy_which_outlasts_its_first_user),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
