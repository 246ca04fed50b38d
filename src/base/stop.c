#include <kubefpga/base/stop.h>

#include <kubefpga/base/clock.h>

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

struct stop {
    atomic_bool triggered;
    int event_fd;
};

static struct stop *process_stop;

struct stop *stop_new(void)
{
    struct stop *stop = xcalloc(1, sizeof *stop);

    stop->event_fd = xeventfd();
    return stop;
}

void stop_free(struct stop *stop)
{
    if (!stop)
        return;
    close(stop->event_fd);
    free(stop);
}

static void on_signal(int number)
{
    int saved_errno = errno;

    (void)number;
    stop_trigger(process_stop);
    errno = saved_errno;
}

struct stop *stop_on_signals(void)
{
    struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };

    if (!process_stop) {
        process_stop = stop_new();
        sigaction(SIGTERM, &action, NULL);
        sigaction(SIGINT, &action, NULL);
        signal(SIGPIPE, SIG_IGN);
    }
    return process_stop;
}

void stop_trigger(struct stop *stop)
{
    atomic_store(&stop->triggered, true);
    eventfd_write(stop->event_fd, 1);
}

bool stop_triggered(const struct stop *stop)
{
    return atomic_load(&stop->triggered);
}

bool stop_wait(const struct stop *stop, int64_t timeout_ms)
{
    int64_t deadline = timeout_ms < 0 ? INT64_MAX : clock_monotonic_ms() + timeout_ms;
    struct pollfd event = { .fd = stop->event_fd, .events = POLLIN };

    while (!stop_triggered(stop)) {
        int64_t left = deadline - clock_monotonic_ms();

        if (left <= 0)
            return false;
        poll(&event, 1, (int)MIN(left, INT_MAX));
    }
    return true;
}

int stop_fd(const struct stop *stop)
{
    return stop->event_fd;
}
