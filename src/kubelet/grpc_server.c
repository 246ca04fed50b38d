#include "grpc_server.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_CONNECTIONS = 16, /* kubelet makes one */
    MAX_STREAMS = 256,
    ACCEPT_RETRY_MS = 100,
};

enum stream_state {
    STREAM_RECEIVING,
    STREAM_QUEUED,  /* for a handler */
    STREAM_RUNNING, /* the handler's thread owns the buffers and the result, and frees the stream */
    STREAM_ANSWERED,
    STREAM_SUBSCRIBED,
};

struct stream {
    struct grpc_server *server;
    nghttp2_session *session; /* NULL once the client has gone */
    int32_t id;
    enum stream_state state;
    const struct grpc_method *method;
    struct caller caller;
    struct buffer request;
    struct buffer response; /* what is not sent yet */
    struct error result;    /* its code is a grpc_status */
    TAILQ_ENTRY(stream) siblings;
};

struct grpc_server {
    const struct grpc_method *methods;
    void *context;
    pthread_t thread;
    int wake_fd;

    pthread_mutex_t lock; /* guards what follows, and every call into nghttp2 */
    int listen_fd;
    struct grpc_link links[MAX_CONNECTIONS];
    size_t link_count;
    TAILQ_HEAD(, stream) streams; /* the open ones, oldest first */
    struct buffer published;
    bool stopping;
    size_t running;
    size_t running_by_method[];
};

/* What the serving thread waits for. */
struct awaited {
    struct pollfd sockets[MAX_CONNECTIONS + 2];
    nfds_t count;
    int timeout_ms;
};

static _Thread_local const struct caller *handlers_caller;

const struct caller *grpc_server_caller(void)
{
    return handlers_caller;
}

static void wake(const struct grpc_server *server)
{
    eventfd_write(server->wake_fd, 1);
}

static void stream_free(struct stream *stream)
{
    buffer_release(&stream->request);
    buffer_release(&stream->response);
    free(stream);
}

static void stream_close(struct stream *stream)
{
    TAILQ_REMOVE(&stream->server->streams, stream, siblings);
    stream->session = NULL;
    stream->caller.has_left = true;
    if (stream->state != STREAM_RUNNING)
        stream_free(stream);
}

/* Percent-encodes a text for the grpc-message trailer. */
static void encode_text(const char *text, struct buffer *out)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (*byte < ' ' || *byte > '~' || *byte == '%')
            buffer_printf(out, "%%%02X", *byte);
        else
            buffer_append(out, byte, 1);
    }
}

static void submit_trailers(const struct stream *stream)
{
    AUTO_BUFFER struct buffer text = { 0 };
    char status[16];

    snprintf(status, sizeof status, "%d", stream->result.code - GRPC_OK);
    encode_text(stream->result.text, &text);
    const nghttp2_nv trailers[] = {
        grpc_header("grpc-status", status),
        grpc_header("grpc-message", buffer_text(&text)),
    };
    nghttp2_submit_trailer(stream->session, stream->id, trailers, text.length > 0 ? 2 : 1);
}

static ssize_t read_response(nghttp2_session *session, int32_t stream_id, uint8_t *frame,
                             size_t size, uint32_t *flags, nghttp2_data_source *source,
                             void *server)
{
    struct stream *stream = source->ptr;
    ssize_t length = grpc_take_bytes(&stream->response, frame, size);

    (void)session, (void)stream_id, (void)server;
    if (stream->state == STREAM_SUBSCRIBED)
        return length > 0 ? length : NGHTTP2_ERR_DEFERRED;
    if (stream->response.length == 0) {
        *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
        submit_trailers(stream);
    }
    return length;
}

static void respond(struct stream *stream, enum stream_state state)
{
    const nghttp2_nv headers[] = {
        grpc_header(":status", "200"),
        grpc_header("content-type", "application/grpc"),
    };
    const nghttp2_data_provider body = { .source.ptr = stream, .read_callback = read_response };

    stream->state = state;
    nghttp2_submit_response(stream->session, stream->id, headers, ARRAY_SIZE(headers), &body);
}

static void refuse(struct stream *stream, enum grpc_status status, const char *text)
{
    error_set_code(&stream->result, status, "%s", text);
    respond(stream, STREAM_ANSWERED);
}

static void call_handler(struct stream *stream)
{
    struct error err = { 0 };
    AUTO(grpc_message_free)
    ProtobufCMessage *request = grpc_unframe(stream->method->request_type, &stream->request, &err);

    handlers_caller = &stream->caller;
    if (!request) {
        error_set_code(&stream->result, GRPC_INVALID_ARGUMENT, "%s", err.text);
    } else if (stream->method->handle(stream->server->context, request, &stream->response, &err) <
               0) {
        bool is_status = err.code > GRPC_OK && err.code <= GRPC_LAST_STATUS;

        error_set_code(&stream->result, is_status ? err.code : GRPC_UNKNOWN, "%s", err.text);
    }
}

static size_t *running_of_its_method(const struct stream *stream)
{
    return &stream->server->running_by_method[stream->method - stream->server->methods];
}

static void *run_handler(void *argument)
{
    struct stream *stream = argument;
    struct grpc_server *server = stream->server;

    call_handler(stream);

    LOCK_SCOPE(&server->lock);
    server->running--;
    (*running_of_its_method(stream))--;
    if (stream->session)
        respond(stream, STREAM_ANSWERED);
    else
        stream_free(stream);
    wake(server);
    return NULL;
}

static void start_handler(struct stream *stream)
{
    stream->state = STREAM_RUNNING;
    stream->server->running++;
    (*running_of_its_method(stream))++;
    /* The lock is held, so the thread cannot end before it is named and detached. */
    pthread_detach(xthread_start("grpc-call", run_handler, stream));
}

/* Starts the queued calls that there is room for. True if it refused any, which is yet to send. */
static bool advance_queue(struct grpc_server *server)
{
    struct stream *stream;
    bool refused = false;

    TAILQ_FOREACH (stream, &server->streams, siblings) {
        if (stream->state != STREAM_QUEUED)
            continue;
        if (server->stopping)
            refuse(stream, GRPC_UNAVAILABLE, "the server is stopping");
        else if (!caller_is_waiting(&stream->caller))
            refuse(stream, GRPC_DEADLINE_EXCEEDED, "the deadline passed before the call's turn");
        else if (*running_of_its_method(stream) < GRPC_MAX_HANDLERS_PER_METHOD)
            start_handler(stream);
        refused |= stream->state == STREAM_ANSWERED;
    }
    return refused;
}

static void dispatch(struct stream *stream)
{
    const struct buffer *published = &stream->server->published;

    if (!stream->method) {
        refuse(stream, GRPC_UNIMPLEMENTED, "no such method");
    } else if (!stream->method->handle) {
        buffer_append(&stream->response, published->data, published->length);
        respond(stream, STREAM_SUBSCRIBED);
    } else {
        /* Not started yet, since the bytes that follow may already cancel it. */
        stream->state = STREAM_QUEUED;
    }
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *user_data)
{
    struct grpc_server *server = user_data;

    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct stream *stream = xmalloc(sizeof *stream);
    *stream = (struct stream){
        .server = server,
        .session = session,
        .id = frame->hd.stream_id,
        .result.code = GRPC_OK,
    };
    TAILQ_INSERT_TAIL(&server->streams, stream, siblings);
    nghttp2_session_set_stream_user_data(session, stream->id, stream);
    return 0;
}

static const struct grpc_method *find_method(const struct grpc_server *server, const char *path)
{
    for (const struct grpc_method *method = server->methods; method->path; method++) {
        if (text_equal(method->path, path))
            return method;
    }
    return NULL;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *server)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);

    (void)name_length, (void)value_length, (void)flags;
    if (stream && text_equal((const char *)name, ":path"))
        stream->method = find_method(server, (const char *)value);
    if (stream && text_equal((const char *)name, "grpc-timeout")) {
        int64_t timeout_ms = grpc_read_timeout_ms((const char *)value);

        stream->caller.deadline_ms = timeout_ms < 0 ? 0 : clock_monotonic_ms() + timeout_ms;
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream_id, const uint8_t *data,
                   size_t length, void *server)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, stream_id);

    (void)flags, (void)server;
    if (!stream || stream->request.length + length > GRPC_MAX_MESSAGE_SIZE)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    buffer_append(&stream->request, data, length);
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *server)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    bool is_content = frame->hd.type == NGHTTP2_DATA || frame->hd.type == NGHTTP2_HEADERS;

    (void)server;
    if (stream && is_content && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        dispatch(stream);
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t stream_id, uint32_t error_code,
                           void *server)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, stream_id);

    (void)error_code, (void)server;
    if (stream)
        stream_close(stream);
    return 0;
}

static nghttp2_session *session_new(struct grpc_server *server)
{
    const nghttp2_settings_entry limit = { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS };
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_session *session = NULL;

    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        abort();
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    if (nghttp2_session_server_new(&session, callbacks, server) != 0)
        abort();
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, &limit, 1);
    return session;
}

/* False if the connection stays in the backlog, as it does for want of a descriptor. */
static bool accept_connection(struct grpc_server *server)
{
    AUTO_CLOSE int fd = accept4(server->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0)
        return errno == EAGAIN;
    if (server->link_count < MAX_CONNECTIONS)
        server->links[server->link_count++] =
            (struct grpc_link){ .fd = STEAL_FD(fd), .session = session_new(server) };
    return true;
}

static void drop_connection(struct grpc_server *server, struct grpc_link *link)
{
    struct stream *next = TAILQ_FIRST(&server->streams);

    /* Deleting a session does not report its streams as closed. */
    while (next) {
        struct stream *stream = next;

        next = TAILQ_NEXT(stream, siblings);
        if (stream->session == link->session)
            stream_close(stream);
    }
    grpc_link_close(link);
    *link = server->links[--server->link_count];
}

static void pump_connections(struct grpc_server *server)
{
    for (size_t i = server->link_count; i-- > 0;) {
        if (!grpc_link_pump(&server->links[i]))
            drop_connection(server, &server->links[i]);
    }
}

static void await_socket(struct awaited *awaited, int fd, short events)
{
    awaited->sockets[awaited->count++] = (struct pollfd){ .fd = fd, .events = events };
}

/* Does all that can be done now. False once the server has stopped. */
static bool serve_once(struct grpc_server *server, struct awaited *awaited)
{
    *awaited = (struct awaited){ .timeout_ms = -1 };

    LOCK_SCOPE(&server->lock);
    /* A socket with a backlog stays readable, so to wait for it would be to spin. */
    if (server->listen_fd < 0 || accept_connection(server))
        await_socket(awaited, server->listen_fd, POLLIN);
    else
        awaited->timeout_ms = ACCEPT_RETRY_MS;

    do {
        pump_connections(server);
    } while (advance_queue(server));

    for (size_t i = 0; i < server->link_count; i++)
        await_socket(awaited, server->links[i].fd, grpc_link_events(&server->links[i]));
    await_socket(awaited, server->wake_fd, POLLIN);
    return !server->stopping || server->running > 0;
}

static void *serve(void *argument)
{
    struct grpc_server *server = argument;
    struct awaited awaited;

    while (serve_once(server, &awaited)) {
        eventfd_t wakes;

        poll(awaited.sockets, awaited.count, awaited.timeout_ms);
        eventfd_read(server->wake_fd, &wakes);
    }
    return NULL;
}

struct grpc_server *grpc_server_start(const struct grpc_method *methods, void *context)
{
    size_t method_count = 0;

    while (methods[method_count].path)
        method_count++;

    struct grpc_server *server = xcalloc(1, sizeof *server + method_count * sizeof(size_t));
    server->methods = methods;
    server->context = context;
    server->wake_fd = xeventfd();
    server->listen_fd = -1;
    pthread_mutex_init(&server->lock, NULL);
    TAILQ_INIT(&server->streams);
    server->thread = xthread_start("grpc", serve, server);
    return server;
}

int grpc_server_listen(struct grpc_server *server, const char *path, struct error *err)
{
    struct sockaddr_un address;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (grpc_socket_address(path, &address, err) < 0)
        return -1;
    unlink(path);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, MAX_CONNECTIONS) < 0)
        return error_set_errno(err, "listen on %s", path);

    LOCK_SCOPE(&server->lock);
    if (server->listen_fd >= 0)
        close(server->listen_fd);
    server->listen_fd = STEAL_FD(fd);
    wake(server);
    return 0;
}

void grpc_server_publish(struct grpc_server *server, const ProtobufCMessage *message)
{
    AUTO_BUFFER struct buffer frame = { 0 };
    struct stream *stream;

    grpc_frame(message, &frame);

    LOCK_SCOPE(&server->lock);
    if (frame.length == server->published.length &&
        memcmp(frame.data, server->published.data, frame.length) == 0)
        return;
    buffer_release(&server->published);
    buffer_append(&server->published, frame.data, frame.length);
    TAILQ_FOREACH (stream, &server->streams, siblings) {
        if (stream->state == STREAM_SUBSCRIBED) {
            buffer_append(&stream->response, frame.data, frame.length);
            nghttp2_session_resume_data(stream->session, stream->id);
        }
    }
    wake(server);
}

bool grpc_server_has_subscriber(struct grpc_server *server)
{
    const struct stream *stream;

    LOCK_SCOPE(&server->lock);
    TAILQ_FOREACH (stream, &server->streams, siblings) {
        if (stream->state == STREAM_SUBSCRIBED)
            return true;
    }
    return false;
}

bool grpc_server_is_busy(struct grpc_server *server)
{
    LOCK_SCOPE(&server->lock);
    return server->running > 0;
}

static void begin_stopping(struct grpc_server *server)
{
    struct stream *stream;

    LOCK_SCOPE(&server->lock);
    server->stopping = true;
    TAILQ_FOREACH (stream, &server->streams, siblings)
        stream->caller.has_left = true;
    wake(server);
}

void grpc_server_stop(struct grpc_server *server)
{
    begin_stopping(server);
    pthread_join(server->thread, NULL);
    while (server->link_count > 0)
        drop_connection(server, &server->links[0]);
    if (server->listen_fd >= 0)
        close(server->listen_fd);
    close(server->wake_fd);
    buffer_release(&server->published);
    free(server);
}
