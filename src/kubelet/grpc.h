/* What gRPC's client and server share: message framing, and HTTP/2 on a Unix socket. */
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

/* The status with that number on the wire; GRPC_UNKNOWN if there is none. */
enum grpc_status grpc_read_status(const char *text);

/* Appends the message, behind its five-byte header. */
void grpc_frame(const ProtobufCMessage *message, struct buffer *out);

/* Reads a body of exactly one message. Free the result with grpc_message_free(). */
ProtobufCMessage *grpc_unframe(const ProtobufCMessageDescriptor *type, const struct buffer *body,
                               struct error *err);
void grpc_message_free(ProtobufCMessage *message);
DEFINE_CLEANUP(ProtobufCMessage *, grpc_message_free)

/* Percent-encodes a text for the grpc-message trailer. */
void grpc_encode_text(const char *text, struct buffer *out);

/* Reads the header grpc-timeout, rounding up. -1 if it is malformed. */
int64_t grpc_read_timeout_ms(const char *text);

/* The header borrows both strings; nghttp2 copies them on submission. */
nghttp2_nv grpc_header(const char *name, const char *value);

/* Moves up to `size` bytes from the front of `pending` into a DATA frame. */
ssize_t grpc_take_bytes(struct buffer *pending, uint8_t *frame, size_t size);

int grpc_socket_address(const char *path, struct sockaddr_un *address, struct error *err);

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
