#include <kubefpga/base/caller.h>

#include <kubefpga/base/clock.h>

#include <sys/param.h>

enum {
    LOOK_INTERVAL_MS = 100
};

bool caller_is_waiting(const struct caller *caller)
{
    return !caller->has_left &&
           (caller->deadline_ms == 0 || clock_monotonic_ms() < caller->deadline_ms);
}

/* To signal the condition, a server would have to take the waiter's lock under its own. */
bool caller_wait_until(const struct caller *caller, pthread_cond_t *condition,
                       pthread_mutex_t *mutex, int64_t deadline_ms)
{
    int64_t next_look_ms = clock_monotonic_ms() + LOOK_INTERVAL_MS;
    bool is_signalled = clock_wait_until(condition, mutex, MIN(deadline_ms, next_look_ms));

    return (is_signalled || next_look_ms < deadline_ms) && caller_is_waiting(caller);
}
