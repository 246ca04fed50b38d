#include <kubefpga/base/stop.h>

#include <poll.h>
#include <signal.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static int readable(const struct stop *stop)
{
    return poll(&(struct pollfd){ .fd = stop_fd(stop), .events = POLLIN }, 1, 0);
}

static void *trigger(void *stop)
{
    stop_trigger(stop);
    return NULL;
}

static void a_trigger_wakes_waiters_and_lasts(void **state __attribute__((unused)))
{
    AUTO(stop_free) struct stop *stop = stop_new();

    assert_false(stop_wait(stop, 1));
    assert_int_equal(readable(stop), 0);

    pthread_t thread = xthread_start("a name longer than 15 bytes", trigger, stop);

    assert_true(stop_wait(stop, -1));
    pthread_join(thread, NULL);
    assert_true(stop_wait(stop, 0));
    assert_int_equal(readable(stop), 1);
}

static void sigterm_stops_and_sigpipe_does_not(void **state __attribute__((unused)))
{
    const struct stop *stop = stop_on_signals();

    raise(SIGPIPE);
    assert_false(stop_triggered(stop));
    raise(SIGTERM);
    assert_true(stop_triggered(stop));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trigger_wakes_waiters_and_lasts),
        cmocka_unit_test(sigterm_stops_and_sigpipe_does_not),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
