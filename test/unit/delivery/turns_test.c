#include "delivery/turns.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    NOW_MS = 100000,
};

/* Each has run for ten seconds, at 1,000 bytes a millisecond. */
static void fill(struct turn turns[TURN_COUNT])
{
    for (size_t i = 0; i < TURN_COUNT; i++)
        turns[i] = (struct turn){ turns, NOW_MS - 10000, 10000000 };
}

static void a_free_turn_comes_before_a_slow_one(void **state)
{
    struct turn turns[TURN_COUNT];

    (void)state;
    fill(turns);
    turns[0].received = 0;
    turns[TURN_COUNT - 1].holder = NULL;
    assert_ptr_equal(turn_choose(turns, 0, NOW_MS), &turns[TURN_COUNT - 1]);
}

static void the_slowest_gives_way_and_not_the_one_with_least(void **state)
{
    struct turn turns[TURN_COUNT];

    (void)state;
    fill(turns);
    turns[2] = (struct turn){ turns, NOW_MS - 3000, 6000000 };
    turns[5] = (struct turn){ turns, NOW_MS - 90000, 20000000 };
    assert_ptr_equal(turn_choose(turns, 0, NOW_MS), &turns[5]);
}

static void one_that_has_only_begun_is_given_time_and_no_faster_one_goes_for_it(void **state)
{
    struct turn turns[TURN_COUNT];

    (void)state;
    fill(turns);
    turns[3] = (struct turn){ turns, NOW_MS, 0 };
    assert_null(turn_choose(turns, 0, NOW_MS));
    assert_null(turn_choose(turns, 0, NOW_MS + 1999));
    assert_ptr_equal(turn_choose(turns, 0, NOW_MS + 2000), &turns[3]);
}

static void each_lost_turn_doubles_the_patience(void **state)
{
    struct turn turns[TURN_COUNT];

    (void)state;
    fill(turns);
    assert_non_null(turn_choose(turns, 2, NOW_MS));
    assert_null(turn_choose(turns, 3, NOW_MS));
    assert_null(turn_choose(turns, 1000, NOW_MS));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_free_turn_comes_before_a_slow_one),
        cmocka_unit_test(the_slowest_gives_way_and_not_the_one_with_least),
        cmocka_unit_test(one_that_has_only_begun_is_given_time_and_no_faster_one_goes_for_it),
        cmocka_unit_test(each_lost_turn_doubles_the_patience),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
