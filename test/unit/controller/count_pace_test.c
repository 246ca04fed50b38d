#include "controller/count_pace.h"

#include <kubefpga/base/memory.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    START_MS = 100000
};

static void a_few_are_written_at_once_and_many_wait(void **state __attribute__((unused)))
{
    static const struct {
        int64_t at_ms;
        size_t outdated;
        struct count_turn want;
    } story[] = {
        { 0, 30, { 30, 0 } },
        { 0, 30, { 0, 5000 } },
        { 5000, 30, { 30, 0 } },
        /* A card fails, and is back in time. */
        { 60000, 1000, { 0, 25000 } },
        { 70000, 0, { 0, 0 } },
        /* The next stays away. */
        { 80000, 60, { 0, 25000 } },
        { 90000, 60, { 0, 15000 } },
        { 105000, 60, { 50, 25000 } },
        { 106000, 10, { 0, 4000 } },
        { 110000, 10, { 10, 0 } },
    };
    struct count_pace pace = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(story); i++) {
        struct count_turn got =
            count_pace_take(&pace, story[i].outdated, START_MS + story[i].at_ms);

        assert_int_equal(got.writes, story[i].want.writes);
        assert_int_equal(got.wait_ms, story[i].want.wait_ms);
    }
}

static void no_backlog_gets_more_than_two_a_second(void **state __attribute__((unused)))
{
    for (size_t outdated = 1; outdated < 200; outdated++) {
        struct count_pace pace = { 0 };
        size_t writes = 0;

        for (int64_t at_ms = 0; at_ms <= 1000000; at_ms += 100)
            writes += count_pace_take(&pace, outdated, START_MS + at_ms).writes;
        assert_in_range(writes, 2000, 2000 + COUNT_PACE_BATCH);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_few_are_written_at_once_and_many_wait),
        cmocka_unit_test(no_backlog_gets_more_than_two_a_second),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
