/* Time, for deadlines (monotonic) and for people and Kubernetes (wall). */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

int64_t clock_monotonic_ms(void);
int64_t clock_monotonic_ns(void);
int64_t clock_wall_us(void);

struct timestamp {
    char text[40];
};

/* RFC 3339 in UTC, as Kubernetes wants it: whole seconds (Time) or six decimals (MicroTime). */
struct timestamp clock_format_seconds(int64_t wall_us);
struct timestamp clock_format_micros(int64_t wall_us);

/* Waits on any condition variable until a clock_monotonic_ms() deadline. False if it passed. */
bool clock_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ms);
