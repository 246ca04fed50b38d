#include "grpc_server.h"

#include <kubefpga/base/text.h>

#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_CONNECTIONS = 16, /* kubelet makes one */
    MAX_STREAMS = 256,
};

struct stream {
    struct grpc_server *server;
    nghttp2_session *session; /* NULL once the client has gone */
    int32_t id;
    const struct grpc_method *method;
    struct buffer request;
    struct buffer response; /* what is not sent yet */
    struct error failure;
    bool subscribed;
    bool handler_running; /* then the handler's thread owns the buffers, and frees the stream */
    LIST_ENTRY(stream) siblings;
};

struct grpc_server {
    const struct grpc_method *methods;
    void *context;
    pthread_t thread;
    int wake_fd;

    pthread_mutex_t lock; /* guards what follows, and every call into nghttp2 */
    pthread_cond_t handler_ended;
    int listen_fd;
    struct grpc_link links[MAX_CONNECTIONS];
    size_t link_count;
    LIST_HEAD(, stream) streams;
    size_t running_handlers;
    struct buffer published;
    bool stopping;
};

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
    LIST_REMOVE(stream, siblings);
    stream->session = NULL;
    if (!stream->handler_running)
        stream_free(stream);
}

static void submit_trailers(const struct stream *stream)
{
    AUTO_BUFFER struct buffer text = { 0 };
    char status[16];

    snprintf(status, sizeof status, "%d", stream->failure.code);
    grpc_encode_text(stream->failure.text, &text);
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
    if (stream->subscribed)
        return length > 0 ? length : NGHTTP2_ERR_DEFERRED;
    if (stream->response.length == 0) {
        *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
        submit_trailers(stream);
    }
    return length;
}

static void respond(struct stream *stream)
{
    const nghttp2_nv headers[] = {
        grpc_header(":status", "200"),
        grpc_header("content-type", "application/grpc"),
    };
    const nghttp2_data_provider body = { .source.ptr = stream, .read_callback = read_response };

    nghttp2_submit_response(stream->session, stream->id, headers, ARRAY_SIZE(headers), &body);
}

static void call_handler(struct stream *stream)
{
    struct error err = { 0 };
    AUTO(grpc_message_free)
    ProtobufCMessage *request = grpc_unframe(stream->method->request_type, &stream->request, &err);

    if (!request)
        error_set_code(&stream->failure, GRPC_INVALID_ARGUMENT, "%s", err.text);
    else if (stream->method->handle(stream->server->context, request, &stream->response, &err) < 0)
        error_set_code(&stream->failure, GRPC_UNKNOWN, "%s", err.text);
}

static void *run_handler(void *argument)
{
    struct stream *stream = argument;
    struct grpc_server *server = stream->server;

    call_handler(stream);

    LOCK_SCOPE(&server->lock);
    stream->handler_running = false;
    if (stream->session)
        respond(stream);
    else
        stream_free(stream);
    server->running_handlers--;
    pthread_cond_broadcast(&server->handler_ended);
    wake(server);
    return NULL;
}

static void dispatch(struct stream *stream)
{
    struct grpc_server *server = stream->server;

    if (!stream->method) {
        error_set_code(&stream->failure, GRPC_UNIMPLEMENTED, "no such method");
        respond(stream);
    } else if (!stream->method->handle) {
        stream->subscribed = true;
        buffer_append(&stream->response, server->published.data, server->published.length);
        respond(stream);
    } else {
        stream->handler_running = true;
        server->running_handlers++;
        /* The lock is held, so the thread cannot end before it is named and detached. */
        pthread_detach(xthread_start("grpc-call", run_handler, stream));
    }
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *user_data)
{
    struct grpc_server *server = user_data;

    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct stream *stream = xmalloc(sizeof *stream);
    *stream = (struct stream){ .server = server, .session = session, .id = frame->hd.stream_id };
    LIST_INSERT_HEAD(&server->streams, stream, siblings);
    nghttp2_session_set_stream_user_data(session, stream->id, stream);
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *user_data)
{
    const struct grpc_server *server = user_data;
    struct stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);

    (void)name_length, (void)value_length, (void)flags;
    if (!stream || !text_equal((const char *)name, ":path"))
        return 0;
    for (const struct grpc_method *method = server->methods; method->path; method++) {
        if (text_equal(method->path, (const char *)value))
            stream->method = method;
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

static void accept_connection(struct grpc_server *server)
{
    AUTO_CLOSE int fd = accept4(server->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0 || server->link_count == MAX_CONNECTIONS)
        return;
    server->links[server->link_count++] =
        (struct grpc_link){ .fd = STEAL_FD(fd), .session = session_new(server) };
}

static void drop_connection(struct grpc_server *server, struct grpc_link *link)
{
    struct stream *next = LIST_FIRST(&server->streams);

    /* Deleting a session does not report its streams as closed. */
    while (next) {
        struct stream *stream = next;

        next = LIST_NEXT(stream, siblings);
        if (stream->session == link->session)
            stream_close(stream);
    }
    grpc_link_close(link);
    *link = server->links[--server->link_count];
}

/* Does all that can be done now. Returns how many sockets to wait for, or 0 when stopped. */
static nfds_t serve_once(struct grpc_server *server, struct pollfd *sockets)
{
    nfds_t count = 0;

    LOCK_SCOPE(&server->lock);
    if (server->listen_fd >= 0)
        accept_connection(server);
    for (size_t i = server->link_count; i-- > 0;) {
        struct grpc_link *link = &server->links[i];

        if (grpc_link_pump(link))
            sockets[count++] = (struct pollfd){ .fd = link->fd, .events = grpc_link_events(link) };
        else
            drop_connection(server, link);
    }
    sockets[count++] = (struct pollfd){ .fd = server->listen_fd, .events = POLLIN };
    sockets[count++] = (struct pollfd){ .fd = server->wake_fd, .events = POLLIN };
    return server->stopping ? 0 : count;
}

static void *serve(void *argument)
{
    struct grpc_server *server = argument;
    struct pollfd sockets[MAX_CONNECTIONS + 2];
    nfds_t count;

    while ((count = serve_once(server, sockets)) > 0) {
        eventfd_t wakes;

        poll(sockets, count, -1);
        eventfd_read(server->wake_fd, &wakes);
    }
    return NULL;
}

struct grpc_server *grpc_server_start(const struct grpc_method *methods, void *context)
{
    struct grpc_server *server = xmalloc(sizeof *server);

    *server = (struct grpc_server){
        .methods = methods,
        .context = context,
        .wake_fd = xeventfd(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .handler_ended = PTHREAD_COND_INITIALIZER,
        .listen_fd = -1,
    };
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
    LIST_FOREACH (stream, &server->streams, siblings) {
        if (stream->subscribed) {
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
    LIST_FOREACH (stream, &server->streams, siblings) {
        if (stream->subscribed)
            return true;
    }
    return false;
}

static void await_handlers_and_stop(struct grpc_server *server)
{
    LOCK_SCOPE(&server->lock);
    while (server->running_handlers > 0)
        pthread_cond_wait(&server->handler_ended, &server->lock);
    server->stopping = true;
    wake(server);
}

void grpc_server_stop(struct grpc_server *server)
{
    await_handlers_and_stop(server);
    pthread_join(server->thread, NULL);
    /* The last round of serving, which sent their answers, may have started more. */
    await_handlers_and_stop(server);

    while (server->link_count > 0)
        drop_connection(server, &server->links[0]);
    if (server->listen_fd >= 0)
        close(server->listen_fd);
    close(server->wake_fd);
    buffer_release(&server->published);
    free(server);
}
