#include <kubefpga/base/health.h>

#include <kubefpga/base/listener.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>

#include <microhttpd.h>

enum {
    MAX_CONNECTIONS = 256,
    IDLE_TIMEOUT_SECONDS = 5,
};

struct health_server {
    struct MHD_Daemon *daemon;
    health_ready_check *check;
    void *context;
};

static struct metric build_info = {
    .name = "kubefpga_build_info",
    .help = "Always 1; the label gives the version.",
    .type = METRIC_GAUGE,
    .labels = { "version" },
};

/* Writes the body and returns the status. */
static unsigned route(const struct health_server *server, const char *method, const char *path,
                      struct buffer *body)
{
    struct error why_not = { 0 };

    if (!text_equal(method, "GET") && !text_equal(method, "HEAD")) {
        buffer_append_text(body, "only GET is served\n");
        return MHD_HTTP_METHOD_NOT_ALLOWED;
    }
    if (text_equal(path, "/metrics")) {
        metrics_render(body);
        return MHD_HTTP_OK;
    }
    if (!text_equal(path, "/healthz") && !text_equal(path, "/readyz")) {
        buffer_append_text(body, "the paths are /healthz, /readyz and /metrics\n");
        return MHD_HTTP_NOT_FOUND;
    }
    if (text_equal(path, "/readyz") && server->check(server->context, &why_not) < 0) {
        buffer_printf(body, "%s\n", why_not.text);
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    }
    buffer_append_text(body, "ok\n");
    return MHD_HTTP_OK;
}

static enum MHD_Result answer(void *server, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **request_state)
{
    AUTO_BUFFER struct buffer body = { 0 };
    unsigned status = route(server, method, path, &body);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body.length, body.data, MHD_RESPMEM_MUST_COPY);

    (void)version, (void)upload, (void)upload_size, (void)request_state;
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

struct health_server *health_server_start(const char *address, health_ready_check *check,
                                          void *context, struct error *err)
{
    AUTO_CLOSE int fd = listener_open(address, err);

    if (fd < 0)
        return NULL;
    series_set(METRIC_SERIES(&build_info, KUBEFPGA_VERSION), 1);

    AUTO_FREE struct health_server *server = xmalloc(sizeof *server);
    *server = (struct health_server){ .check = check, .context = context };
    server->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, server,
        MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_TIMEOUT_SECONDS, MHD_OPTION_END);
    if (!server->daemon) {
        error_set(err, "cannot start the health server on %s", address);
        return NULL;
    }
    int port = listener_port(STEAL_FD(fd)); /* the daemon closes it */
    log_info("serving health", LOG_NUMBER("port", port));
    return STEAL(server);
}

void health_server_stop(struct health_server *server)
{
    if (!server)
        return;
    MHD_stop_daemon(server->daemon);
    free(server);
}
