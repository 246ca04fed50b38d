#include <kubefpga/base/clock.h>

#include <errno.h>
#include <stdio.h>
#include <time.h>

static int64_t now_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t clock_monotonic_ms(void)
{
    return now_ns(CLOCK_MONOTONIC) / 1000000;
}

int64_t clock_monotonic_ns(void)
{
    return now_ns(CLOCK_MONOTONIC);
}

int64_t clock_wall_us(void)
{
    return now_ns(CLOCK_REALTIME) / 1000;
}

static struct timestamp format_with_suffix(int64_t wall_us, const char *suffix)
{
    struct timestamp stamp;
    time_t seconds = wall_us / 1000000;
    struct tm utc;

    gmtime_r(&seconds, &utc);
    size_t used = strftime(stamp.text, sizeof stamp.text, "%Y-%m-%dT%H:%M:%S", &utc);
    snprintf(stamp.text + used, sizeof stamp.text - used, "%s", suffix);
    return stamp;
}

struct timestamp clock_format_seconds(int64_t wall_us)
{
    return format_with_suffix(wall_us, "Z");
}

struct timestamp clock_format_micros(int64_t wall_us)
{
    char fraction[16];

    snprintf(fraction, sizeof fraction, ".%06dZ", (int)(wall_us % 1000000));
    return format_with_suffix(wall_us, fraction);
}

bool clock_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ms)
{
    struct timespec deadline = {
        .tv_sec = deadline_ms / 1000,
        .tv_nsec = deadline_ms % 1000 * 1000000,
    };

    return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &deadline) != ETIMEDOUT;
}
