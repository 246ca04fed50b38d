#include "grpc.h"

#include <kubefpga/base/text.h>

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    HEADER_SIZE = 5, /* a byte that says whether it is compressed, then the length, big-endian */
    MAX_TIMEOUT_DIGITS = 8,
};

void grpc_frame(const ProtobufCMessage *message, struct buffer *out)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    AUTO_FREE uint8_t *frame = xcalloc(1, HEADER_SIZE + size);
    uint32_t length = htonl((uint32_t)size);

    memcpy(frame + 1, &length, sizeof length);
    protobuf_c_message_pack(message, frame + HEADER_SIZE);
    buffer_append(out, frame, HEADER_SIZE + size);
}

ProtobufCMessage *grpc_unframe(const ProtobufCMessageDescriptor *type, const struct buffer *body,
                               struct error *err)
{
    const uint8_t *frame = (const uint8_t *)body->data;
    uint32_t length = 0;

    if (body->length >= HEADER_SIZE)
        memcpy(&length, frame + 1, sizeof length);
    if (body->length < HEADER_SIZE || frame[0] != 0 ||
        ntohl(length) != body->length - HEADER_SIZE) {
        error_set(err, "the body is not one uncompressed gRPC message");
        return NULL;
    }

    ProtobufCMessage *message =
        protobuf_c_message_unpack(type, NULL, ntohl(length), frame + HEADER_SIZE);
    if (!message)
        error_set(err, "the message is not a valid %s", type->short_name);
    return message;
}

void *grpc_message_new(const ProtobufCMessageDescriptor *type)
{
    void *message = xmalloc(type->sizeof_message);

    protobuf_c_message_init(type, message);
    return message;
}

void grpc_message_free(ProtobufCMessage *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}

int64_t grpc_read_timeout_ms(const char *text)
{
    static const struct {
        const char *letter;
        int64_t ms;
        int64_t per;
    } units[] = {
        { "H", 3600000, 1 }, { "M", 60000, 1 }, { "S", 1000, 1 },
        { "m", 1, 1 },       { "u", 1, 1000 },  { "n", 1, 1000000 },
    };
    size_t digits = strspn(text, "0123456789");

    if (digits == 0 || digits > MAX_TIMEOUT_DIGITS)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        if (text_equal(text + digits, units[i].letter))
            return howmany(strtoll(text, NULL, 10) * units[i].ms, units[i].per);
    }
    return -1;
}

nghttp2_nv grpc_header(const char *name, const char *value)
{
    return (nghttp2_nv){
        .name = (uint8_t *)name,
        .namelen = strlen(name),
        .value = (uint8_t *)value,
        .valuelen = strlen(value),
    };
}

ssize_t grpc_take_bytes(struct buffer *pending, uint8_t *frame, size_t size)
{
    size_t length = MIN(size, pending->length);

    memcpy(frame, buffer_text(pending), length);
    buffer_consume(pending, length);
    return (ssize_t)length;
}

int grpc_socket_address(const char *path, struct sockaddr_un *address, struct error *err)
{
    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    if (!TEXT_COPY(address->sun_path, path))
        return error_set(err, "%s is longer than the %zu bytes of a socket's path", path,
                         sizeof address->sun_path - 1);
    return 0;
}

static bool receive(struct grpc_link *link)
{
    uint8_t bytes[16384];

    for (;;) {
        ssize_t got = recv(link->fd, bytes, sizeof bytes, 0);

        if (got < 0)
            return errno == EAGAIN || errno == EINTR;
        if (got == 0 || nghttp2_session_mem_recv(link->session, bytes, (size_t)got) < 0)
            return false;
    }
}

static bool transmit(struct grpc_link *link)
{
    for (;;) {
        if (link->unsent.length == 0) {
            const uint8_t *bytes = NULL;
            ssize_t length = nghttp2_session_mem_send(link->session, &bytes);

            if (length <= 0)
                return length == 0;
            buffer_append(&link->unsent, bytes, (size_t)length);
        }

        ssize_t sent = send(link->fd, link->unsent.data, link->unsent.length, MSG_NOSIGNAL);
        if (sent < 0)
            return errno == EAGAIN || errno == EINTR;
        buffer_consume(&link->unsent, (size_t)sent);
    }
}

bool grpc_link_pump(struct grpc_link *link)
{
    return receive(link) && transmit(link) &&
           (nghttp2_session_want_read(link->session) || link->unsent.length > 0);
}

short grpc_link_events(const struct grpc_link *link)
{
    return link->unsent.length > 0 ? POLLIN | POLLOUT : POLLIN;
}

void grpc_link_close(struct grpc_link *link)
{
    nghttp2_session_del(link->session);
    buffer_release(&link->unsent);
    if (link->fd >= 0)
        close(link->fd);
}
