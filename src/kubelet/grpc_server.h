/* A gRPC server on a Unix socket, with unary methods and one stream. Thread-safe. */
#pragma once

#include "grpc.h"

struct grpc_method {
    const char *path; /* "/package.Service/Method" */
    const ProtobufCMessageDescriptor *request_type;
    /*
     * Runs on a thread of its own, so it may block, and appends its answer with grpc_frame().
     * NULL makes this the method that streams what grpc_server_publish() is given.
     */
    int (*handle)(void *context, const ProtobufCMessage *request, struct buffer *response,
                  struct error *err);
};

struct grpc_server;

/* `methods` ends with `{ 0 }` and outlives the server. */
struct grpc_server *grpc_server_start(const struct grpc_method *methods, void *context);

/* Makes the socket anew, replacing any file there. Open connections stay. */
int grpc_server_listen(struct grpc_server *server, const char *path, struct error *err);

/* Sends the message on every open stream, and first on each later one, unless it is the same. */
void grpc_server_publish(struct grpc_server *server, const ProtobufCMessage *message);

bool grpc_server_has_subscriber(struct grpc_server *server);

/* Waits for running handlers, then closes everything. */
void grpc_server_stop(struct grpc_server *server);
