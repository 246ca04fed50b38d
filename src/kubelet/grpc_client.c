#include "grpc.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>

#include <curl/curl.h>
#include <poll.h>
#include <sys/socket.h>

struct exchange {
    struct grpc_link link;
    struct buffer request;
    struct buffer response;
    struct error status; /* from the trailers */
    bool finished;
};

static void exchange_release(struct exchange *exchange)
{
    grpc_link_close(&exchange->link);
    buffer_release(&exchange->request);
    buffer_release(&exchange->response);
}

static ssize_t read_request(nghttp2_session *session, int32_t stream_id, uint8_t *frame,
                            size_t size, uint32_t *flags, nghttp2_data_source *source,
                            void *user_data)
{
    struct exchange *exchange = user_data;
    ssize_t length = grpc_take_bytes(&exchange->request, frame, size);

    (void)session, (void)stream_id, (void)source;
    if (exchange->request.length == 0)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return length;
}

/* The status with that number on the wire; GRPC_UNKNOWN if there is none. */
static enum grpc_status read_status(const char *text)
{
    unsigned long number = strtoul(text, NULL, 10);

    return number <= GRPC_LAST_STATUS - GRPC_OK ? GRPC_OK + number : GRPC_UNKNOWN;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *user_data)
{
    struct exchange *exchange = user_data;

    (void)session, (void)frame, (void)name_length, (void)flags;
    if (text_equal((const char *)name, "grpc-status"))
        exchange->status.code = read_status((const char *)value);
    if (text_equal((const char *)name, "grpc-message")) {
        char *text = curl_easy_unescape(NULL, (const char *)value, (int)value_length, NULL);

        TEXT_COPY(exchange->status.text, text);
        curl_free(text);
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream_id, const uint8_t *data,
                   size_t length, void *user_data)
{
    struct exchange *exchange = user_data;

    (void)session, (void)flags, (void)stream_id;
    if (exchange->response.length + length > GRPC_MAX_MESSAGE_SIZE)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    buffer_append(&exchange->response, data, length);
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t stream_id, uint32_t error_code,
                           void *user_data)
{
    struct exchange *exchange = user_data;

    (void)session, (void)stream_id, (void)error_code;
    exchange->finished = true;
    return 0;
}

static void submit(struct exchange *exchange, const struct grpc_call *call)
{
    const nghttp2_nv headers[] = {
        grpc_header(":method", "POST"),
        grpc_header(":scheme", "http"),
        grpc_header(":path", call->method),
        grpc_header(":authority", "localhost"),
        grpc_header("content-type", "application/grpc"),
        grpc_header("te", "trailers"),
    };
    const nghttp2_data_provider body = { .read_callback = read_request };
    nghttp2_session_callbacks *callbacks = NULL;

    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        abort();
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    if (nghttp2_session_client_new(&exchange->link.session, callbacks, exchange) != 0)
        abort();
    nghttp2_session_callbacks_del(callbacks);

    grpc_frame(call->request, &exchange->request);
    nghttp2_submit_settings(exchange->link.session, NGHTTP2_FLAG_NONE, NULL, 0);
    nghttp2_submit_request(exchange->link.session, NULL, headers, ARRAY_SIZE(headers), &body, NULL);
}

int grpc_connect(const char *path, struct error *err)
{
    struct sockaddr_un address;

    if (grpc_socket_address(path, &address, err) < 0)
        return -1;

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return error_set_errno(err, "connect to %s", path);
    return STEAL_FD(fd);
}

static int converse(struct exchange *exchange, const struct grpc_call *call, struct error *err)
{
    int64_t deadline = clock_monotonic_ms() + call->timeout_ms;

    exchange->link.fd = grpc_connect(call->socket_path, err);
    if (exchange->link.fd < 0)
        return -1;
    submit(exchange, call);
    for (;;) {
        bool open = grpc_link_pump(&exchange->link);
        int64_t left = deadline - clock_monotonic_ms();
        struct pollfd ready = { .fd = exchange->link.fd,
                                .events = grpc_link_events(&exchange->link) };

        if (exchange->finished)
            return 0;
        if (!open)
            return error_set(err, "%s closed the connection", call->socket_path);
        if (left <= 0)
            return error_set(err, "%s did not answer in %d ms", call->socket_path,
                             call->timeout_ms);
        poll(&ready, 1, (int)left);
    }
}

ProtobufCMessage *grpc_client_call(const struct grpc_call *call, struct error *err)
{
    __attribute__((cleanup(exchange_release))) struct exchange exchange = {
        .link = { .fd = -1 },
        .status = { .code = GRPC_UNKNOWN, .text = "the call ended without a result" },
    };

    if (converse(&exchange, call, err) < 0) {
        err->code = GRPC_UNAVAILABLE;
        return NULL;
    }
    if (exchange.status.code != GRPC_OK) {
        *err = exchange.status;
        return NULL;
    }
    return grpc_unframe(call->response_type, &exchange.response, err);
}
