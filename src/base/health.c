#include <kubefpga/base/health.h>

#include <kubefpga/base/connections.h>
#include <kubefpga/base/listener.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>

#include <microhttpd.h>

enum {
    MAX_CONNECTIONS = 128, /* with the webhook's, under the usual limit of 1,024 open files */
    TIMEOUT_MS = 10000,    /* for the whole of a connection, which carries one request */
    SWEEP_MS = 1000,
};

struct health_server {
    struct MHD_Daemon *daemon;
    struct connections *connections;
    health_ready_check *check;
    void *context;
};

static struct metric build_info = {
    .name = "kubefpga_build_info",
    .help = "Always 1; the label gives the version.",
    .type = METRIC_GAUGE,
    .labels = { "version" },
};

static struct metric drops = {
    .name = "kubefpga_health_dropped_connections_total",
    .help = "Connections to the health port that were ended, because they were slow or too many.",
    .type = METRIC_COUNTER,
    .labels = { "reason" },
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
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static void on_connection(void *connections, struct MHD_Connection *http, void **connection,
                          enum MHD_ConnectionNotificationCode code)
{
    int fd = MHD_get_connection_info(http, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;

    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *connection = connection_open(connections, fd);
    else if (*connection)
        connection_close(*connection, false);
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
    server->connections = connections_start(&(struct connection_limits){ .count = MAX_CONNECTIONS,
                                                                         .timeout_ms = TIMEOUT_MS,
                                                                         .sweep_ms = SWEEP_MS,
                                                                         .drops = &drops });
    server->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, server,
        MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server->connections, MHD_OPTION_END);
    if (!server->daemon) {
        connections_stop(server->connections);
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
    connections_stop(server->connections);
    free(server);
}
