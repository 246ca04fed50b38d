#include <kubefpga/base/memory.h>

#include <fcntl.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void a_descriptor_is_closed_with_its_scope_unless_stolen(void **state
                                                                __attribute__((unused)))
{
    int closed;
    int kept;

    {
        AUTO_CLOSE int first = xeventfd();
        AUTO_CLOSE int second = xeventfd();

        closed = first;
        kept = STEAL_FD(second);
    }
    assert_int_equal(fcntl(closed, F_GETFD), -1);
    assert_int_equal(close(kept), 0);
}

static void a_lock_ends_with_its_scope(void **state __attribute__((unused)))
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

    {
        LOCK_SCOPE(&mutex);
        assert_int_not_equal(pthread_mutex_trylock(&mutex), 0);
    }
    assert_int_equal(pthread_mutex_trylock(&mutex), 0);
    pthread_mutex_unlock(&mutex);
}

static void an_empty_allocation_does_not_abort(void **state __attribute__((unused)))
{
    AUTO_FREE void *nothing = xreallocarray(xcalloc(0, 1), 0, 1);

    assert_non_null(nothing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_descriptor_is_closed_with_its_scope_unless_stolen),
        cmocka_unit_test(a_lock_ends_with_its_scope),
        cmocka_unit_test(an_empty_allocation_does_not_abort),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
