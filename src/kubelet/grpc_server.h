/* A gRPC server on a Unix socket, with unary methods and one stream. Thread-safe. */
#pragma once

#include "grpc.h"

#include <kubefpga/base/caller.h>

/* Further calls of that method wait for their turn, and are dropped if their caller gives up. */
enum {
    GRPC_MAX_HANDLERS_PER_METHOD = 32
};

struct grpc_method {
    const char *path; /* "/package.Service/Method" */
    const ProtobufCMessageDescriptor *request_type;
    /*
     * Runs on a thread of its own, so it may block, and appends its answer with grpc_frame().
     * The caller gets an error's code if that is a grpc_status, and else GRPC_UNKNOWN.
     * NULL makes this the method that streams what grpc_server_publish() is given.
     */
    int (*handle)(void *context, const ProtobufCMessage *request, struct buffer *response,
                  struct error *err);
};

/* Within a handler, whom it works for. A handler that waits should end when they give up. */
const struct caller *grpc_server_caller(void);

struct grpc_server;

/* `methods` ends with `{ 0 }` and outlives the server. */
struct grpc_server *grpc_server_start(const struct grpc_method *methods, void *context);

/* Makes the socket anew, replacing any file there. Open connections stay. */
int grpc_server_listen(struct grpc_server *server, const char *path, struct error *err);

/* Sends the message on every open stream, and first on each later one, unless it is the same. */
void grpc_server_publish(struct grpc_server *server, const ProtobufCMessage *message);

bool grpc_server_has_subscriber(struct grpc_server *server);

/* Whether a handler is running. */
bool grpc_server_is_busy(struct grpc_server *server);

/*
 * Starts no more handlers, and tells the running ones that their callers have left. Waits for them
 * and sends their answers, so hold no lock that they take. Then closes everything.
 */
void grpc_server_stop(struct grpc_server *server);
