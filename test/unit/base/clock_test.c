#include <kubefpga/base/clock.h>

#include <kubefpga/base/memory.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void times_are_written_as_kubernetes_wants(void **state __attribute__((unused)))
{
    const int64_t leap_day_us = INT64_C(1709251199000042);

    assert_string_equal(clock_format_seconds(leap_day_us).text, "2024-02-29T23:59:59Z");
    assert_string_equal(clock_format_micros(leap_day_us).text, "2024-02-29T23:59:59.000042Z");
}

static void a_wait_lasts_until_its_deadline(void **state __attribute__((unused)))
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    int64_t deadline_ms = clock_monotonic_ms() + 20;
    LOCK_SCOPE(&mutex);

    while (clock_wait_until(&condition, &mutex, deadline_ms))
        continue;
    assert_true(clock_monotonic_ms() >= deadline_ms);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_are_written_as_kubernetes_wants),
        cmocka_unit_test(a_wait_lasts_until_its_deadline),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
