#include "connections.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/stop.h>

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* Longer than the API server's 90 s: it does not retry a call that meets our close. */
    IDLE_TIMEOUT_MS = 120000,
    JUST_OPENED_MS = 500,
    LINGER_MS = 2000,
    MAX_LINGERING = 64,
    CROWDED = CONNECTIONS_MAX * 3 / 4,
    SWEEP_MS = 100,
    LINGER_SWEEP_MS = 5,
    LINGER_READ_SIZE = 16 << 20,
};

struct connection {
    TAILQ_ENTRY(connection) link;
    struct connections *owner;
    int fd;
    bool dropped;
    _Atomic enum connection_phase phase;
    _Atomic int64_t since_ms;
};

TAILQ_HEAD(connection_list, connection);

struct connections {
    int64_t timeout_ms;
    struct stop *stop;
    pthread_t sweeper;

    pthread_mutex_t mutex;
    struct connection_list open; /* oldest first */
    size_t live_count;           /* open, and not dropped */
    struct connection_list lingering;
    size_t lingering_count;
};

static struct metric drops = {
    .name = "kubefpga_webhook_dropped_connections_total",
    .help = "Connections that the webhook ended, because they were slow or it had too many.",
    .type = METRIC_COUNTER,
    .labels = { "reason" },
};

/* `reason` is NULL for one that was merely idle. */
static void drop(struct connection *connection, const char *reason)
{
    connection->dropped = true;
    connection->owner->live_count--;
    shutdown(connection->fd, SHUT_RDWR);
    if (reason) {
        series_add(METRIC_SERIES(&drops, reason), 1);
        log_debug("dropped a connection", LOG_TEXT("reason", reason));
    }
}

static void drop_overdue(struct connections *connections, int64_t now_ms)
{
    for (struct connection *each = TAILQ_FIRST(&connections->open); each;
         each = TAILQ_NEXT(each, link)) {
        enum connection_phase phase = each->phase;
        int64_t age_ms = now_ms - each->since_ms;

        if (each->dropped || phase == CONNECTION_WAITING)
            continue;
        if (phase == CONNECTION_IDLE && age_ms > IDLE_TIMEOUT_MS)
            drop(each, NULL);
        else if (phase != CONNECTION_IDLE && age_ms > connections->timeout_ms)
            drop(each, "slow");
    }
}

/* Makes room, so that clients which hold connections cannot keep the API server out. */
static void drop_stalest(struct connections *connections)
{
    struct connection *stalest = NULL;

    for (struct connection *each = TAILQ_FIRST(&connections->open); each;
         each = TAILQ_NEXT(each, link)) {
        if (!each->dropped && each->phase != CONNECTION_WAITING &&
            (!stalest || each->since_ms < stalest->since_ms))
            stalest = each;
    }
    if (stalest)
        drop(stalest, "crowded");
}

/* False once the client has closed its side. */
static bool discard_input(int fd)
{
    /* With MSG_TRUNC, TCP drops the bytes instead of copying them. */
    /* cppcheck-suppress nullPointer */
    ssize_t length = recv(fd, NULL, LINGER_READ_SIZE, MSG_DONTWAIT | MSG_TRUNC);

    return length > 0 || (length < 0 && errno == EAGAIN);
}

static void sweep_lingering(struct connections *connections, int64_t now_ms)
{
    struct connection *next = TAILQ_FIRST(&connections->lingering);

    while (next) {
        struct connection *connection = next;

        next = TAILQ_NEXT(connection, link);
        if (discard_input(connection->fd) && now_ms - connection->since_ms < LINGER_MS)
            continue;
        TAILQ_REMOVE(&connections->lingering, connection, link);
        connections->lingering_count--;
        close(connection->fd);
        free(connection);
    }
}

static void *sweep(void *argument)
{
    struct connections *connections = argument;
    int64_t pause_ms = SWEEP_MS;

    while (!stop_wait(connections->stop, pause_ms)) {
        LOCK_SCOPE(&connections->mutex);
        int64_t now_ms = clock_monotonic_ms();

        drop_overdue(connections, now_ms);
        sweep_lingering(connections, now_ms);
        pause_ms = connections->lingering_count > 0 ? LINGER_SWEEP_MS : SWEEP_MS;
    }
    return NULL;
}

struct connections *connections_start(int64_t timeout_ms)
{
    struct connections *connections = xcalloc(1, sizeof *connections);

    series_add(METRIC_SERIES(&drops, "slow"), 0);
    series_add(METRIC_SERIES(&drops, "crowded"), 0);
    connections->timeout_ms = timeout_ms;
    connections->stop = stop_new();
    pthread_mutex_init(&connections->mutex, NULL);
    TAILQ_INIT(&connections->open);
    TAILQ_INIT(&connections->lingering);
    connections->sweeper = xthread_start("deadlines", sweep, connections);
    return connections;
}

void connections_stop(struct connections *connections)
{
    stop_trigger(connections->stop);
    pthread_join(connections->sweeper, NULL);
    sweep_lingering(connections, INT64_MAX);
    stop_free(connections->stop);
    pthread_mutex_destroy(&connections->mutex);
    free(connections);
}

static bool has_unread_input(const struct connection *connection)
{
    int length = 0;

    return ioctl(connection->fd, FIONREAD, &length) == 0 && length > 0;
}

bool connections_busy(struct connections *connections, bool count_unread)
{
    LOCK_SCOPE(&connections->mutex);
    int64_t now_ms = clock_monotonic_ms();

    for (const struct connection *each = TAILQ_FIRST(&connections->open); each;
         each = TAILQ_NEXT(each, link)) {
        /* Before the phase, which changes only after the bytes have been read. */
        if (count_unread && has_unread_input(each))
            return true;

        enum connection_phase phase = each->phase;
        if (phase == CONNECTION_NEW ? now_ms - each->since_ms < JUST_OPENED_MS
                                    : phase != CONNECTION_IDLE)
            return true;
    }
    return false;
}

struct connection *connection_open(struct connections *connections, int fd)
{
    struct connection *connection = xcalloc(1, sizeof *connection);

    connection->owner = connections;
    connection->fd = fd;
    connection_enter(connection, CONNECTION_NEW);

    LOCK_SCOPE(&connections->mutex);
    if (connections->live_count >= CROWDED)
        drop_stalest(connections);
    TAILQ_INSERT_TAIL(&connections->open, connection, link);
    connections->live_count++;
    return connection;
}

void connection_enter(struct connection *connection, enum connection_phase phase)
{
    /* In this order, the sweeper never holds a new phase's timeout against an old time. */
    atomic_store_explicit(&connection->since_ms, clock_monotonic_ms(), memory_order_relaxed);
    atomic_store_explicit(&connection->phase, phase, memory_order_release);
}

void connection_close(struct connection *connection, bool linger)
{
    struct connections *connections = connection->owner;

    LOCK_SCOPE(&connections->mutex);
    TAILQ_REMOVE(&connections->open, connection, link);
    connections->live_count -= !connection->dropped;

    bool has_room = connections->lingering_count < MAX_LINGERING;
    connection->fd = linger && has_room ? fcntl(connection->fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (connection->fd < 0) {
        free(connection);
        return;
    }
    connection->since_ms = clock_monotonic_ms();
    TAILQ_INSERT_TAIL(&connections->lingering, connection, link);
    connections->lingering_count++;
}
