/* gRPC on a Unix socket: message framing, HTTP/2 connections, and single calls as a client. */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/base/error.h>

#include <nghttp2/nghttp2.h>
#include <protobuf-c/protobuf-c.h>
#include <sys/un.h>

/* As an error's code, which no errno or HTTP status can be taken for. The wire has it less OK. */
enum grpc_status {
    GRPC_OK = 1000,
    GRPC_UNKNOWN = GRPC_OK + 2,
    GRPC_INVALID_ARGUMENT = GRPC_OK + 3,
    GRPC_DEADLINE_EXCEEDED = GRPC_OK + 4,
    GRPC_RESOURCE_EXHAUSTED = GRPC_OK + 8,
    GRPC_UNIMPLEMENTED = GRPC_OK + 12,
    GRPC_UNAVAILABLE = GRPC_OK + 14,
    GRPC_LAST_STATUS = GRPC_OK + 16,
};

enum {
    GRPC_MAX_MESSAGE_SIZE = 16 << 20
};

/* Appends the message, behind its five-byte header. */
void grpc_frame(const ProtobufCMessage *message, struct buffer *out);

/* Reads a body of exactly one message. Free the result with grpc_message_free(). */
ProtobufCMessage *grpc_unframe(const ProtobufCMessageDescriptor *type, const struct buffer *body,
                               struct error *err);
void grpc_message_free(ProtobufCMessage *message);
DEFINE_CLEANUP(ProtobufCMessage *, grpc_message_free)

/* An empty message. With all that it gets on the heap, grpc_message_free() frees it too. */
void *grpc_message_new(const ProtobufCMessageDescriptor *type);

/* Adds a new message to a repeated field, and yields it. */
#define GRPC_ADD_MESSAGE(parent, field, type)                                                      \
    ((parent)->field = xreallocarray((parent)->field, (parent)->n_##field + 1, sizeof(void *)),    \
     (parent)->field[(parent)->n_##field++] = grpc_message_new(type))

/* Reads the header grpc-timeout, rounding up. -1 if it is malformed. */
int64_t grpc_read_timeout_ms(const char *text);

/* The header borrows both strings; nghttp2 copies them on submission. */
nghttp2_nv grpc_header(const char *name, const char *value);

/* Moves up to `size` bytes from the front of `pending` into a DATA frame. */
ssize_t grpc_take_bytes(struct buffer *pending, uint8_t *frame, size_t size);

int grpc_socket_address(const char *path, struct sockaddr_un *address, struct error *err);

/* Gives a non-blocking socket, or -1. */
int grpc_connect(const char *path, struct error *err);

/* One end of a connection. The socket is non-blocking. */
struct grpc_link {
    int fd;
    nghttp2_session *session;
    struct buffer unsent;
};

/* Reads and writes whatever can be without waiting. False once the connection is over. */
bool grpc_link_pump(struct grpc_link *link);

/* What to poll the socket for after a pump. */
short grpc_link_events(const struct grpc_link *link);
void grpc_link_close(struct grpc_link *link);

/* A single call, on a connection of its own. */
struct grpc_call {
    const char *socket_path;
    const char *method; /* "/package.Service/Method" */
    const ProtobufCMessage *request;
    const ProtobufCMessageDescriptor *response_type;
    int timeout_ms;
};

/* Free the response with grpc_message_free(). On NULL, the error's code is a grpc_status. */
ProtobufCMessage *grpc_client_call(const struct grpc_call *call, struct error *err);
