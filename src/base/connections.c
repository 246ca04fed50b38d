#include <kubefpga/base/connections.h>

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/stop.h>

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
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
    PEER_GROUPS = 251,
    LINGER_SWEEP_MS = 5,
    LINGER_READ_SIZE = 16 << 20,
};

struct connection {
    TAILQ_ENTRY(connection) link;
    struct connections *owner;
    int fd;
    size_t peer; /* the group of the client's address */
    _Atomic bool dropped;
    _Atomic bool trusted;
    _Atomic size_t held;
    _Atomic enum connection_phase phase;
    _Atomic int64_t since_ms;
};

TAILQ_HEAD(connection_list, connection);

struct connections {
    struct connection_limits limits;
    _Atomic size_t held;
    struct stop *stop;
    pthread_t sweeper;

    pthread_mutex_t mutex;
    struct connection_list open; /* oldest first */
    size_t live_count;           /* open, and not dropped */
    struct connection_list lingering;
    size_t lingering_count;
};

/* `reason` is NULL for one that was merely idle. */
static void drop(struct connection *connection, const char *reason)
{
    connection->dropped = true;
    connection->owner->live_count--;
    connection_let_go(connection);
    shutdown(connection->fd, SHUT_RDWR);
    if (reason) {
        series_add(METRIC_SERIES(connection->owner->limits.drops, reason), 1);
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
        else if (phase != CONNECTION_IDLE && age_ms > connections->limits.timeout_ms)
            drop(each, "slow");
    }
}

static bool can_drop(const struct connection *connection, bool spare_trusted)
{
    return !connection->dropped && connection->phase != CONNECTION_WAITING &&
           !(spare_trusted && connection->trusted);
}

/* The stalest of the peer that has the most, so that a flood displaces only its own kind. */
static void thin_crowd(struct connections *connections)
{
    size_t of_peer[PEER_GROUPS] = { 0 }, strangers = 0;
    struct connection *each, *chosen = NULL;

    TAILQ_FOREACH (each, &connections->open, link)
        strangers += can_drop(each, true);

    /* A few strangers are no crowd, but trusted clients that have yet to say so. */
    bool spare_trusted = strangers > connections->live_count / 4;
    TAILQ_FOREACH (each, &connections->open, link)
        of_peer[each->peer] += can_drop(each, spare_trusted);

    TAILQ_FOREACH (each, &connections->open, link) {
        if (!can_drop(each, spare_trusted))
            continue;
        if (!chosen || of_peer[each->peer] > of_peer[chosen->peer] ||
            (of_peer[each->peer] == of_peer[chosen->peer] && each->since_ms < chosen->since_ms))
            chosen = each;
    }
    if (chosen)
        drop(chosen, "crowded");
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
    int64_t pause_ms = connections->limits.sweep_ms;

    while (!stop_wait(connections->stop, pause_ms)) {
        LOCK_SCOPE(&connections->mutex);
        int64_t now_ms = clock_monotonic_ms();

        drop_overdue(connections, now_ms);
        sweep_lingering(connections, now_ms);
        pause_ms =
            connections->lingering_count > 0 ? LINGER_SWEEP_MS : connections->limits.sweep_ms;
    }
    return NULL;
}

struct connections *connections_start(const struct connection_limits *limits)
{
    struct connections *connections = xcalloc(1, sizeof *connections);

    series_add(METRIC_SERIES(limits->drops, "slow"), 0);
    series_add(METRIC_SERIES(limits->drops, "crowded"), 0);
    connections->limits = *limits;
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

/* Addresses are hashed into a few groups, which need no bookkeeping. */
static size_t peer_group(int fd)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } peer = { .v6 = { 0 } };
    socklen_t length = sizeof peer;
    size_t group = 0;

    if (getpeername(fd, &peer.any, &length) < 0)
        return 0;
    if (peer.any.sa_family == AF_INET)
        return ntohl(peer.v4.sin_addr.s_addr) % PEER_GROUPS;
    for (size_t i = 0; i < sizeof peer.v6.sin6_addr; i++)
        group = (group * 256 + peer.v6.sin6_addr.s6_addr[i]) % PEER_GROUPS;
    return group;
}

struct connection *connection_open(struct connections *connections, int fd)
{
    struct connection *connection = xcalloc(1, sizeof *connection);

    connection->owner = connections;
    connection->fd = fd;
    connection->peer = peer_group(fd);
    connection_enter(connection, CONNECTION_NEW);

    LOCK_SCOPE(&connections->mutex);
    if (connections->live_count >= connections->limits.count * 3 / 4)
        thin_crowd(connections);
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

void connection_trust(struct connection *connection)
{
    atomic_store_explicit(&connection->trusted, true, memory_order_relaxed);
}

void connection_hold(struct connection *connection, size_t bytes)
{
    /* In this order, a drop on another thread never takes the total below zero. */
    connection->owner->held += bytes;
    connection->held += bytes;
}

void connection_let_go(struct connection *connection)
{
    connection->owner->held -= atomic_exchange(&connection->held, 0);
}

static struct connection *oldest_holder(struct connections *connections,
                                        const struct connection *except)
{
    struct connection *each, *oldest = NULL;

    TAILQ_FOREACH (each, &connections->open, link) {
        if (each != except && each->held > 0 && can_drop(each, false) &&
            (!oldest || each->since_ms < oldest->since_ms))
            oldest = each;
    }
    return oldest;
}

bool connection_make_room(struct connection *connection, size_t bytes, int64_t patience_ms)
{
    struct connections *connections = connection->owner;

    if (connection->dropped)
        return false;
    if (connections->held <= bytes)
        return true;

    LOCK_SCOPE(&connections->mutex);
    while (connections->held > bytes) {
        struct connection *oldest = oldest_holder(connections, connection);

        if (!oldest || oldest->since_ms > connection->since_ms ||
            clock_monotonic_ms() - oldest->since_ms < patience_ms)
            return false;
        drop(oldest, "crowded");
    }
    return true;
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
