/*
 * Keeps a server's slow clients from shutting others out. libmicrohttpd's own timeout starts again
 * with every byte, and when it is full it lets nobody in. Here a request has a deadline, and when
 * connections or memory run short it is the stalest client that goes, and not the newest.
 *
 * Every function is thread-safe. Only opening, closing and a shortage take a lock.
 */
#pragma once

#include <kubefpga/base/metrics.h>

enum connection_phase {
    CONNECTION_NEW,       /* until the first request line */
    CONNECTION_RECEIVING, /* from a request line until its answer is sent */
    CONNECTION_WAITING,   /* on the API server, through no fault of the client */
    CONNECTION_IDLE,      /* kept alive between requests */
};

struct connections;
struct connection;

struct connection_limits {
    size_t count;         /* of the server; a quarter is kept free for those being closed */
    int64_t timeout_ms;   /* for CONNECTION_NEW, and for CONNECTION_RECEIVING */
    int64_t sweep_ms;     /* how often that is checked */
    struct metric *drops; /* a counter, with a label for the reason */
};

struct connections *connections_start(const struct connection_limits *limits);

/* Every connection must have been closed. */
void connections_stop(struct connections *connections);

/*
 * Whether some request is under way, or likely to come on a connection that has just opened. With
 * `count_unread`, so is one whose bytes still lie in the kernel.
 */
bool connections_busy(struct connections *connections, bool count_unread);

/* `fd` stays the caller's. Past its deadline it is shut down, which its reader sees as its end. */
struct connection *connection_open(struct connections *connections, int fd);

void connection_enter(struct connection *connection, enum connection_phase phase);

/* The client has proved who it is, so a crowd of strangers does not displace it. */
void connection_trust(struct connection *connection);

/* Counts memory against the connection, until it lets go of all or is dropped. */
void connection_hold(struct connection *connection, size_t bytes);
void connection_let_go(struct connection *connection);

/*
 * Whether all connections together hold at most `bytes`. To that end it drops requests that began
 * before this one and at least `patience_ms` ago, oldest first. False if this one was dropped.
 */
bool connection_make_room(struct connection *connection, size_t bytes, int64_t patience_ms);

/*
 * Call before closing the fd. With `linger`, what the client still sends is read and dropped for a
 * while: otherwise the kernel would reset the connection, and the client might miss our answer.
 */
void connection_close(struct connection *connection, bool linger);
