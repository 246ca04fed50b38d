#include "transport.h"

#include "endpoint.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>

#include <stdio.h>
#include <sys/param.h>

enum {
    MAX_IDLE_CONNECTIONS = 8,
    MAX_REFUSAL_BYTES = 64 << 10,
    MAX_RETRY_AFTER_SECONDS = 3600,
    MAX_POLL_MS = 60000,
};

/* The multi handle keeps the socket between transfers, and lets a stop interrupt one. */
struct connection {
    CURLM *multi;
    CURL *easy;
};

struct transport {
    struct endpoint endpoint;
    char *user_agent;
    pthread_mutex_t lock;
    struct connection idle[MAX_IDLE_CONNECTIONS];
    size_t idle_count;
};

struct exchange {
    const struct transport_request *request;
    struct connection connection;
    struct error *err;
    struct buffer refusal;
    char curl_error[CURL_ERROR_SIZE];
    int64_t heard_ms;
    long status;
    bool accepted;
    bool abandoned;
};

static struct metric requests = {
    .name = "kubefpga_api_requests_total",
    .help = "Requests to the API server, by method and HTTP status (none: no answer).",
    .type = METRIC_COUNTER,
    .labels = { "method", "code" },
};

static void init_curl(void)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        abort();
}

struct transport *transport_new(const struct kube_config *config, const char *program,
                                struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct transport *transport = xcalloc(1, sizeof *transport);

    pthread_once(&once, init_curl);
    pthread_mutex_init(&transport->lock, NULL);
    /* The server names the manager of the fields that we write after the part before the slash. */
    transport->user_agent = xasprintf("%s/" KUBEFPGA_VERSION, program);
    if (endpoint_init(&transport->endpoint, config, err) < 0) {
        transport_free(transport);
        return NULL;
    }
    return transport;
}

static void connection_close(struct connection connection)
{
    curl_easy_cleanup(connection.easy);
    curl_multi_cleanup(connection.multi);
}

static void close_idle_connections(struct transport *transport)
{
    LOCK_SCOPE(&transport->lock);
    while (transport->idle_count > 0)
        connection_close(transport->idle[--transport->idle_count]);
}

void transport_free(struct transport *transport)
{
    if (!transport)
        return;
    close_idle_connections(transport);
    endpoint_release(&transport->endpoint);
    pthread_mutex_destroy(&transport->lock);
    free(transport->user_agent);
    free(transport);
}

static struct connection connection_take(struct transport *transport)
{
    LOCK_SCOPE(&transport->lock);
    if (transport->idle_count > 0)
        return transport->idle[--transport->idle_count];

    struct connection fresh = { curl_multi_init(), curl_easy_init() };
    if (!fresh.multi || !fresh.easy)
        abort();
    curl_multi_setopt(fresh.multi, CURLMOPT_MAXCONNECTS, 1L);
    return fresh;
}

static void connection_return(struct transport *transport, struct connection connection)
{
    curl_easy_reset(connection.easy);
    LOCK_SCOPE(&transport->lock);
    if (transport->idle_count < MAX_IDLE_CONNECTIONS)
        transport->idle[transport->idle_count++] = connection;
    else
        connection_close(connection);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature */
static size_t on_header(char *line, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    bool is_last = count > 0 && (line[0] == '\r' || line[0] == '\n');

    exchange->heard_ms = clock_monotonic_ms();
    if (is_last && !exchange->accepted) {
        curl_easy_getinfo(exchange->connection.easy, CURLINFO_RESPONSE_CODE, &exchange->status);
        exchange->accepted = exchange->status / 100 == 2;
        if (exchange->accepted && exchange->request->on_accepted)
            exchange->request->on_accepted(exchange->request->context);
    }
    return size * count;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    const struct transport_request *request = exchange->request;
    size_t length = size * count;

    if (!exchange->accepted)
        buffer_append(&exchange->refusal, bytes,
                      MIN(length, MAX_REFUSAL_BYTES - exchange->refusal.length));
    else if (request->sink(bytes, length, request->context, exchange->err) < 0)
        exchange->abandoned = true;
    exchange->heard_ms = clock_monotonic_ms();
    return exchange->abandoned ? 0 : length;
}

static void add_header(struct curl_slist **headers, const char *prefix, const char *value)
{
    if (!value)
        return;
    AUTO_FREE char *line = xasprintf("%s%s", prefix, value);
    *headers = curl_slist_append(*headers, line);
    if (!*headers)
        abort();
}

static struct curl_slist *make_headers(const struct transport *transport,
                                       const struct transport_request *request,
                                       const struct kube_credentials *credentials)
{
    struct curl_slist *headers = NULL;

    add_header(&headers, "Accept: ", request->accept);
    add_header(&headers, "Content-Type: ", request->content_type);
    add_header(&headers, "Expect:", "");
    add_header(&headers, "", transport->endpoint.host_header);
    for (size_t i = 0; i < credentials->header_count; i++)
        add_header(&headers, "", credentials->headers[i]);
    return headers;
}

static void configure(const struct transport *transport, struct exchange *exchange,
                      struct curl_slist *headers)
{
    const struct transport_request *request = exchange->request;
    AUTO_FREE char *url = xasprintf("%s%s", transport->endpoint.url, request->path);
    CURL *easy = exchange->connection.easy;

    curl_easy_setopt(easy, CURLOPT_URL, url);
    /* An object named ".." must not lead to another path. */
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Else giving up waits for getaddrinfo(), and a leader would outlast its Lease. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, transport->user_agent);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->body)
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, exchange->curl_error);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
}

static int64_t exchange_time_left(const struct exchange *exchange)
{
    const struct transport_request *request = exchange->request;
    int64_t deadline = request->deadline_ms;

    if (request->idle_ms > 0)
        deadline = MIN(deadline, exchange->heard_ms + request->idle_ms);
    return deadline - clock_monotonic_ms();
}

static CURLcode run_transfer(struct exchange *exchange)
{
    const struct stop *stop = exchange->request->stop;
    struct curl_waitfd wake = { .fd = stop ? stop_fd(stop) : -1, .events = CURL_WAIT_POLLIN };
    CURLM *multi = exchange->connection.multi;

    while (!stop || !stop_triggered(stop)) {
        int running = 0, queued = 0;

        if (curl_multi_perform(multi, &running) != CURLM_OK)
            return CURLE_FAILED_INIT;
        const CURLMsg *done = curl_multi_info_read(multi, &queued);
        if (done)
            return done->data.result;

        int64_t left = exchange_time_left(exchange);
        if (left <= 0)
            return CURLE_OPERATION_TIMEDOUT;
        curl_multi_poll(multi, &wake, stop ? 1 : 0, (int)MIN(left, MAX_POLL_MS), NULL);
    }
    exchange->abandoned = true;
    error_set(exchange->err, "cancelled");
    return CURLE_ABORTED_BY_CALLBACK;
}

static void explain_refusal(struct exchange *exchange)
{
    json_auto_t *status = json_loads(buffer_text(&exchange->refusal), 0, NULL);
    const char *message = JSON_TEXT_AT(status, "message");
    int code = (int)exchange->status;
    char start[200];

    if (message[0]) {
        error_set_code(exchange->err, code, "%s", message);
        return;
    }
    TEXT_COPY(start, buffer_text(&exchange->refusal));
    text_trim(start);
    error_set_code(exchange->err, code, "HTTP status %d%s%s", code, start[0] ? ": " : "", start);
}

static enum transport_outcome judge(const struct transport *transport, struct exchange *exchange,
                                    CURLcode code)
{
    const char *server = transport->endpoint.config->server;
    long sent = 0;

    if (exchange->abandoned)
        return TRANSPORT_ABANDONED;
    if (code == CURLE_OK && exchange->accepted)
        return TRANSPORT_DONE;
    if (code == CURLE_OK) {
        explain_refusal(exchange);
        return TRANSPORT_REFUSED;
    }
    if (code == CURLE_OPERATION_TIMEDOUT) {
        error_set(exchange->err, "the API server at %s did not answer in time", server);
        return TRANSPORT_TIMED_OUT;
    }
    curl_easy_getinfo(exchange->connection.easy, CURLINFO_REQUEST_SIZE, &sent);
    error_set(exchange->err, "%s the API server at %s: %s",
              sent ? "lost the connection to" : "cannot reach", server,
              exchange->curl_error[0] ? exchange->curl_error : curl_easy_strerror(code));
    return sent ? TRANSPORT_BROKEN : TRANSPORT_UNREACHABLE;
}

static int64_t retry_after_ms(CURL *easy)
{
    curl_off_t seconds = 0;

    curl_easy_getinfo(easy, CURLINFO_RETRY_AFTER, &seconds);
    return seconds > 0 ? MIN(seconds, MAX_RETRY_AFTER_SECONDS) * 1000 : -1;
}

static void count_request(const struct exchange *exchange)
{
    char code[24] = "none";

    if (exchange->status)
        snprintf(code, sizeof code, "%ld", exchange->status);
    series_add(METRIC_SERIES(&requests, exchange->request->method, code), 1);
}

struct transport_result transport_send(struct transport *transport,
                                       const struct transport_request *request, struct error *err)
{
    const struct kube_config *config = transport->endpoint.config;
    AUTO_CREDENTIALS struct kube_credentials credentials = { 0 };

    if (kube_config_credentials(config, &credentials, err) < 0) {
        err->code = 0;
        return (struct transport_result){ .outcome = TRANSPORT_UNREACHABLE, .retry_after_ms = -1 };
    }

    struct connection connection = connection_take(transport);
    struct exchange exchange = {
        .request = request, .connection = connection, .err = err, .heard_ms = clock_monotonic_ms()
    };
    struct curl_slist *headers = make_headers(transport, request, &credentials);
    configure(transport, &exchange, headers);
    endpoint_configure(&transport->endpoint, &credentials, connection.easy);

    curl_multi_add_handle(connection.multi, connection.easy);
    CURLcode code = run_transfer(&exchange);
    struct transport_result result = {
        .outcome = judge(transport, &exchange, code),
        .accepted = exchange.accepted,
        .retry_after_ms = retry_after_ms(connection.easy),
    };
    curl_multi_remove_handle(connection.multi, connection.easy);

    /* What has cut off this connection has probably cut off the idle ones too. */
    if (result.outcome == TRANSPORT_TIMED_OUT)
        close_idle_connections(transport);
    if (code == CURLE_OK)
        connection_return(transport, connection);
    else
        connection_close(connection);
    if (exchange.status == KUBE_UNAUTHORIZED)
        kube_config_invalidate(config, &credentials);
    count_request(&exchange);
    curl_slist_free_all(headers);
    buffer_release(&exchange.refusal);
    return result;
}
