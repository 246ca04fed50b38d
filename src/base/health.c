#include <kubefpga/base/health.h>

#include <kubefpga/base/connections.h>
#include <kubefpga/base/listener.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>

#include <microhttpd.h>
#include <netdb.h>

enum {
    MAX_CONNECTIONS = 128, /* with the webhook's, under the usual limit of 1,024 open files */
    TIMEOUT_MS = 10000,    /* for the whole of a connection, which carries one request */
    SWEEP_MS = 1000,
};

struct health_server {
    struct MHD_Daemon *daemon;
    struct connections *connections;
    health_route *route; /* or NULL for the health paths, with `check` */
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
static unsigned route_health(const struct health_server *server, const char *path,
                             struct buffer *body)
{
    struct error why_not = { 0 };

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

static unsigned route_request(const struct health_server *server, struct MHD_Connection *connection,
                              const char *method, const char *path, struct buffer *body)
{
    const struct sockaddr *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    char address[INET6_ADDRSTRLEN] = "";
    const struct health_request request = {
        path,
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_AUTHORIZATION),
        address,
    };

    if (!text_equal(method, "GET") && !text_equal(method, "HEAD")) {
        buffer_append_text(body, "only GET is served\n");
        return MHD_HTTP_METHOD_NOT_ALLOWED;
    }
    if (!server->route)
        return route_health(server, path, body);
    getnameinfo(client, sizeof(struct sockaddr_in6), address, sizeof address, NULL, 0,
                NI_NUMERICHOST);
    return server->route(server->context, &request, body);
}

static enum MHD_Result answer(void *server, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **request_state)
{
    AUTO_BUFFER struct buffer body = { 0 };
    unsigned status = route_request(server, connection, method, path, &body);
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

static struct health_server *start(const char *name, const char *address,
                                   struct health_server settings, struct error *err)
{
    AUTO_CLOSE int fd = listener_open(address, err);

    if (fd < 0)
        return NULL;

    AUTO_FREE struct health_server *server = xmalloc(sizeof *server);
    *server = settings;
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
        error_set(err, "cannot start the %s server on %s", name, address);
        return NULL;
    }
    int port = listener_port(STEAL_FD(fd)); /* the daemon closes it */
    AUTO_FREE char *message = xasprintf("serving %s", name);
    log_info(message, LOG_NUMBER("port", port));
    return STEAL(server);
}

struct health_server *health_server_start(const char *address, health_ready_check *check,
                                          void *context, struct error *err)
{
    series_set(METRIC_SERIES(&build_info, KUBEFPGA_VERSION), 1);
    return start("health", address, (struct health_server){ .check = check, .context = context },
                 err);
}

struct health_server *health_server_start_route(const char *name, const char *address,
                                                health_route *route, void *context,
                                                struct error *err)
{
    return start(name, address, (struct health_server){ .route = route, .context = context }, err);
}

void health_server_stop(struct health_server *server)
{
    if (!server)
        return;
    MHD_stop_daemon(server->daemon);
    connections_stop(server->connections);
    free(server);
}
