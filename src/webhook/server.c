#include <kubefpga/webhook/server.h>

#include "intake.h"
#include "review.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/listener.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/mapping/claim_names.h>

#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    MAX_THREADS = 4,
    MAX_CONNECTIONS = 800, /* leaves room under the usual limit of 1,024 open files */
    SWEEP_MS = 100,
    STOP_POLL_MS = 10,
    QUIET_POLLS = 2,
    OWN_MAPPING_SIZE = 256 << 10,
    KEPT_FREE_SIZE = 2 << 20,
};

enum result {
    RESULT_PATCHED,
    RESULT_UNCHANGED,
    RESULT_DENIED,
    RESULT_REFUSED,
    RESULT_COUNT,
};

static const char *const result_names[RESULT_COUNT] = { "patched", "unchanged", "denied",
                                                        "refused" };

static struct metric admissions = {
    .name = "kubefpga_admissions_total",
    .help = "Requests by result: patched, unchanged, denied, or refused as no valid review.",
    .type = METRIC_COUNTER,
    .labels = { "result" },
};

static struct metric durations = {
    .name = "kubefpga_admission_duration_seconds",
    .help = "Time from a request's headers until its answer is ready.",
    .type = METRIC_HISTOGRAM,
    .buckets = { 0.000025, 0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1,
                 0.25, 1, 2.5, 10 },
};

static struct metric drops = {
    .name = "kubefpga_webhook_dropped_connections_total",
    .help = "Connections that the webhook ended, because they were slow or it had too many.",
    .type = METRIC_COUNTER,
    .labels = { "reason" },
};

struct webhook_server {
    struct webhook_options options;
    struct MHD_Daemon *daemon;
    struct connections *connections;
    struct series *results[RESULT_COUNT];
    struct series *duration;
    _Atomic bool draining;
    _Atomic bool stopping;
    _Atomic size_t suspended; /* libmicrohttpd cannot stop until this is 0 */
};

struct request {
    int64_t start_ns;
    enum path_verdict path;
    struct intake intake;
    struct review review;
    /* Only where the API server is asked for a mapping that the catalog lacks: */
    struct pod_demand *demand;
    struct catalog_view *fresh_view;
    bool inconclusive;
};

/* One connection, and the request that is on it. */
struct client {
    struct webhook_server *server;
    struct MHD_Connection *http;
    struct connection *connection;
    struct request request;
    bool body_unread;
};

static enum MHD_Result respond(struct client *client, enum result result, unsigned status,
                               struct buffer *body)
{
    const struct webhook_server *server = client->server;
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body->length, body->data, MHD_RESPMEM_MUST_FREE);

    /* Many requests can be answered before the first is sent, and their trees would add up. */
    review_release(&client->request.review);
    if (!response)
        return MHD_NO;
    if (status == MHD_HTTP_OK)
        intake_charge_answer(&client->request.intake, body->length);
    *body = (struct buffer){ 0 };
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            status == MHD_HTTP_OK ? "application/json"
                                                  : "text/plain; charset=utf-8");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, MHD_HTTP_METHOD_POST);
    if (status == MHD_HTTP_TOO_MANY_REQUESTS)
        MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    if (server->draining)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");

    series_add(server->results[result], 1);
    series_observe(server->duration,
                   (double)(clock_monotonic_ns() - client->request.start_ns) / 1e9);
    enum MHD_Result queued = MHD_queue_response(client->http, status, response);
    MHD_destroy_response(response);
    return queued;
}

/* The error's code is the HTTP status. */
static enum MHD_Result refuse(struct client *client, const struct error *why)
{
    AUTO_BUFFER struct buffer body = { 0 };

    log_info("refused a request", LOG_NUMBER("status", why->code), LOG_ERROR(why));
    buffer_printf(&body, "%s\n", why->text);
    return respond(client, RESULT_REFUSED, (unsigned)why->code, &body);
}

/* Anybody can cause these, so they do not fill the log. Nor is a path ever repeated. */
static enum MHD_Result turn_away(struct client *client, unsigned status, const char *why)
{
    AUTO_BUFFER struct buffer body = { 0 };

    log_debug("turned a caller away", LOG_NUMBER("status", status));
    buffer_printf(&body, "%s\n", why);
    return respond(client, RESULT_REFUSED, status, &body);
}

static enum MHD_Result allow(struct client *client, struct patch *patch)
{
    const struct review *review = &client->request.review;
    enum result result = patch->operations.length > 0 ? RESULT_PATCHED : RESULT_UNCHANGED;
    AUTO_BUFFER struct buffer body = { 0 };

    log_debug("allowed a request", LOG_TEXT("uid", json_string_value(review->uid)),
              LOG_TEXT("result", result_names[result]));
    if (client->request.path == PATH_SECRET)
        review_mark(review, patch);
    review_write_allowed(review, patch, &body);
    return respond(client, result, MHD_HTTP_OK, &body);
}

static enum MHD_Result deny(struct client *client, struct error *denial)
{
    const struct request *request = &client->request;
    const struct review *review = &request->review;
    AUTO_BUFFER struct buffer body = { 0 };
    struct error lack = { 0 };

    if (request->inconclusive) {
        struct error cached = *denial;

        error_set(denial, "%s (the API server could not be asked for newer mappings; try again)",
                  cached.text);
    }
    if (request->fresh_view && request->demand->as_claims &&
        mapping_watch_has_functions(client->server->options.watch, &lack) < 0) {
        struct error cached = *denial;

        error_set(denial, "%s (%s)", cached.text, lack.text);
    }
    log_info(review->topic == REVIEW_NEW_POD ? "denied a pod" : "denied a claim",
             LOG_TEXT("namespace", review->namespace), LOG_TEXT("name", review->name),
             LOG_TEXT("uid", json_string_value(review->uid)), LOG_TEXT("reason", denial->text));
    review_write_denied(review, denial, &body);
    return respond(client, RESULT_DENIED, MHD_HTTP_OK, &body);
}

static void on_rechecked(struct catalog_view *view, bool conclusive, void *context)
{
    struct client *client = context;
    struct webhook_server *server = client->server;

    client->request.fresh_view = view;
    client->request.inconclusive = !conclusive;
    MHD_resume_connection(client->http);
    server->suspended--;
}

static size_t items_size(const struct demand_item *items, size_t count)
{
    size_t size = count * sizeof *items;

    for (size_t i = 0; i < count; i++)
        size += malloc_usable_size(items[i].name);
    return size;
}

static size_t demand_size(const struct pod_demand *demand)
{
    size_t size = sizeof *demand + demand->claim_count * sizeof *demand->claims;

    for (size_t i = 0; i < demand->claim_count; i++)
        size += malloc_usable_size(demand->claims[i].name) +
                malloc_usable_size(demand->claims[i].mapping);
    for (size_t i = 0; i < demand->container_count; i++) {
        const struct container_demand *container = &demand->containers[i];

        size += sizeof *container + malloc_usable_size(container->name) +
                container->variable_count * sizeof *container->variables +
                items_size(container->requests, container->request_count) +
                items_size(container->hints, container->hint_count);
    }
    return size;
}

/* Sets the request aside, to be decided again while its thread serves others. */
static enum MHD_Result recheck(struct client *client, struct error *denial)
{
    struct webhook_server *server = client->server;
    struct request *request = &client->request;
    struct error err = { 0 };

    request->demand = review_demand(&request->review);
    if (intake_charge(&request->intake, demand_size(request->demand), &err) < 0)
        return refuse(client, &err);

    server->suspended++;
    if (server->stopping) {
        server->suspended--;
        request->inconclusive = true;
        return deny(client, denial);
    }
    connection_enter(client->connection, CONNECTION_WAITING);
    MHD_suspend_connection(client->http);
    mapping_watch_recheck(server->options.watch, request->review.namespace, request->demand,
                          on_rechecked, client);
    /* The tree can be twenty times the body, so it is built again afterwards, by this thread. */
    review_release(&request->review);
    return MHD_YES;
}

static enum MHD_Result decide(struct client *client, const struct catalog_view *view,
                              struct error *denial)
{
    struct mapping_watch *watch = client->server->options.watch;
    struct patch_options options = client->server->options.patch;
    AUTO_PATCH struct patch patch = { 0 };

    if (watch && mapping_watch_claim_api(watch) == CLAIM_API_ABSENT)
        options.no_claims =
            "this cluster does not serve " DRA_API_VERSION ", which came with Kubernetes 1.34";
    if (review_decide(&client->request.review, view, &options, &patch, denial) == 0)
        return allow(client, &patch);
    if (denial->code == RESOLVE_UNMAPPED && watch && !client->request.fresh_view)
        return recheck(client, denial);
    return deny(client, denial);
}

static enum MHD_Result on_headers(struct client *client, const char *method, const char *path)
{
    struct error err = { 0 };

    client->request.start_ns = clock_monotonic_ns();
    client->request.path = paths_judge(client->server->options.paths, path);
    client->body_unread = true;
    switch (client->request.path) {
    case PATH_NONE:
        return turn_away(client, MHD_HTTP_NOT_FOUND, "the only path is /pods");
    case PATH_CLOSED:
        return turn_away(client, MHD_HTTP_FORBIDDEN,
                         "only the API server's private call is answered, and that has failed; "
                         "try again, or read the logs of the webhook and the API server");
    case PATH_UNKNOWN:
        /* The API server tries again, by when a replica that lags has seen a new path too. */
        return turn_away(client, MHD_HTTP_TOO_MANY_REQUESTS, "this path is not known");
    case PATH_SECRET:
        connection_trust(client->connection);
        break;
    case PATH_OPEN:
        break;
    }
    if (intake_begin(&client->request.intake, client->connection, client->http, method, &err) < 0)
        return refuse(client, &err);
    client->body_unread = false;
    return MHD_YES;
}

static enum MHD_Result on_body_end(struct client *client)
{
    struct request *request = &client->request;
    const struct buffer *body = &request->intake.body;
    struct error err = { 0 };

    if (request->fresh_view)
        connection_enter(client->connection, CONNECTION_RECEIVING);
    if (intake_end(&request->intake, &err) < 0)
        return refuse(client, &err);
    if (review_parse(buffer_text(body), body->length, &request->review, &err) < 0) {
        err.code = MHD_HTTP_BAD_REQUEST;
        return refuse(client, &err);
    }
    if (!request->review.object) {
        AUTO_PATCH struct patch patch = { 0 };

        review_patch_update(&request->review, &patch);
        return allow(client, &patch);
    }
    if (request->fresh_view)
        return decide(client, request->fresh_view, &err);

    AUTO(catalog_view_release)
    struct catalog_view *view =
        catalog_view(client->server->options.catalog, request->review.namespace);
    return decide(client, view, &err);
}

/* Called with the headers, with each piece of the body, at its end, and after a suspension. */
static enum MHD_Result on_request(void *unused, struct MHD_Connection *http, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **state)
{
    struct client *client = *state;

    (void)unused, (void)http, (void)version;
    if (client->request.start_ns == 0)
        return on_headers(client, method, path);
    if (*upload_size == 0)
        return on_body_end(client);
    intake_add(&client->request.intake, upload, *upload_size);
    *upload_size = 0;
    return MHD_YES;
}

/* Its result is the `state` of the request's other callbacks. */
static void *on_request_line(void *unused, const char *uri, struct MHD_Connection *http)
{
    struct client *client =
        MHD_get_connection_info(http, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;

    (void)unused, (void)uri;
    connection_enter(client->connection, CONNECTION_RECEIVING);
    return client;
}

static void request_release(struct request *request)
{
    intake_release(&request->intake);
    review_release(&request->review);
    pod_demand_free(request->demand);
    catalog_view_release(request->fresh_view);
    *request = (struct request){ 0 };
}

static void on_request_done(void *unused, struct MHD_Connection *http, void **state,
                            enum MHD_RequestTerminationCode code)
{
    struct client *client = *state;

    (void)unused, (void)http, (void)code;
    if (!client)
        return;
    request_release(&client->request);
    connection_enter(client->connection, CONNECTION_IDLE);
}

static void on_connection(void *argument, struct MHD_Connection *http, void **socket_context,
                          enum MHD_ConnectionNotificationCode code)
{
    struct webhook_server *server = argument;
    struct client *client = *socket_context;

    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        int fd = MHD_get_connection_info(http, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;

        client = xmalloc(sizeof *client);
        *client = (struct client){
            .server = server,
            .http = http,
            .connection = connection_open(server->connections, fd),
        };
        *socket_context = client;
    } else if (client) {
        request_release(&client->request);
        connection_close(client->connection, client->body_unread);
        free(client);
    }
}

unsigned webhook_server_threads(void)
{
    cpu_set_t cpus;

    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? MIN(CPU_COUNT(&cpus), MAX_THREADS) : 1;
}

/* Left to itself, glibc raises both limits after one huge body, and then keeps that much. */
static void limit_heap_retention(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_SIZE);
    mallopt(M_TRIM_THRESHOLD, KEPT_FREE_SIZE);
#endif
}

static struct MHD_Daemon *start_daemon(struct webhook_server *server, int listener)
{
    /* In epoll mode, libmicrohttpd spins while a client pauses in its TLS handshake. */
    unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_TLS | MHD_ALLOW_SUSPEND_RESUME;

    /* clang-format off */
    return MHD_start_daemon(flags, 0, NULL, NULL, on_request, NULL,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_THREAD_POOL_SIZE, webhook_server_threads(),
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_HTTPS_PRIORITIES, WEBHOOK_TLS_PRIORITIES,
        MHD_OPTION_HTTPS_CERT_CALLBACK2, server->options.retrieve_certificate,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_done, NULL,
        MHD_OPTION_END);
    /* clang-format on */
}

static void server_free(struct webhook_server *server)
{
    connections_stop(server->connections);
    free(server);
}

struct webhook_server *webhook_server_start(const struct webhook_options *options,
                                            struct error *err)
{
    AUTO_CLOSE int listener = listener_open(options->address, err);

    if (listener < 0)
        return NULL;
    limit_heap_retention();

    struct webhook_server *server = xcalloc(1, sizeof *server);
    server->options = *options;
    server->connections = connections_start(&(struct connection_limits){
        .count = MAX_CONNECTIONS,
        .timeout_ms = options->read_timeout_ms,
        .sweep_ms = SWEEP_MS,
        .drops = &drops,
    });
    for (size_t i = 0; i < RESULT_COUNT; i++)
        server->results[i] = METRIC_SERIES(&admissions, result_names[i]);
    server->duration = metric_series(&durations, NULL);

    server->daemon = start_daemon(server, listener);
    if (!server->daemon) {
        server_free(server);
        error_set(err, "cannot start the admission server on %s", options->address);
        return NULL;
    }
    int port = listener_port(STEAL_FD(listener));
    log_info("serving admission", LOG_NUMBER("port", port));
    return server;
}

void webhook_server_drain(struct webhook_server *server)
{
    server->draining = true;
}

/* One quiet poll is not enough: a request that is read but not yet parsed shows nowhere. */
static void wait_until_quiet(struct webhook_server *server)
{
    int64_t deadline_ms = clock_monotonic_ms() + server->options.read_timeout_ms;
    unsigned quiet_polls = 0;

    while (quiet_polls < QUIET_POLLS) {
        poll(NULL, 0, STOP_POLL_MS);
        bool busy = connections_busy(server->connections, clock_monotonic_ms() < deadline_ms);

        quiet_polls = busy ? 0 : quiet_polls + 1;
    }
}

void webhook_server_stop(struct webhook_server *server)
{
    if (!server)
        return;
    webhook_server_drain(server);

    /* The socket is ours again, but must stay open until the daemon's threads have ended. */
    AUTO_CLOSE int listener = MHD_quiesce_daemon(server->daemon);
    shutdown(listener, SHUT_RDWR);
    wait_until_quiet(server);
    server->stopping = true;
    while (server->suspended > 0)
        poll(NULL, 0, STOP_POLL_MS);
    MHD_stop_daemon(server->daemon);
    server_free(server);
}
