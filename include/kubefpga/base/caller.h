/* Whoever waits for a piece of work, so that the work can end once nobody does. Thread-safe. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* `{ 0 }` waits for ever. */
struct caller {
    int64_t deadline_ms; /* by clock_monotonic_ms(), or 0 for none; set before the work starts */
    _Atomic bool has_left;
};

/* False once it has left, or its deadline has passed. */
bool caller_is_waiting(const struct caller *caller);

/*
 * As clock_wait_until(), but also false within 100 ms of the caller's giving up. It may be true
 * without a signal, so call it in a loop that tests what is awaited.
 */
bool caller_wait_until(const struct caller *caller, pthread_cond_t *condition,
                       pthread_mutex_t *mutex, int64_t deadline_ms);
