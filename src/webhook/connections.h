/*
 * Deadlines for the server's connections. libmicrohttpd's own timeout starts again with every
 * byte, so a client that sends one now and then could keep a connection for ever.
 *
 * Every function is thread-safe. Only opening and closing take a lock.
 */
#pragma once

#include <kubefpga/base/memory.h>

enum {
    CONNECTIONS_MAX = 800 /* leaves room under the usual limit of 1,024 open files */
};

enum connection_phase {
    CONNECTION_NEW,       /* until the first request line */
    CONNECTION_RECEIVING, /* from a request line until its answer is sent */
    CONNECTION_WAITING,   /* on the API server, through no fault of the client */
    CONNECTION_IDLE,      /* kept alive between requests */
};

struct connections;
struct connection;

/* The timeout applies to CONNECTION_NEW and CONNECTION_RECEIVING. */
struct connections *connections_start(int64_t timeout_ms);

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

/*
 * Call before closing the fd. With `linger`, what the client still sends is read and dropped for a
 * while: otherwise the kernel would reset the connection, and the client might miss our answer.
 */
void connection_close(struct connection *connection, bool linger);
