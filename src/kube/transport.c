#include "transport.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kube/proxy.h>

#include <poll.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    MAX_IDLE_CONNECTIONS = 8,
    MAX_REFUSAL_BYTES = 64 << 10,
    MAX_RETRY_AFTER_SECONDS = 3600,
    MAX_POLL_MS = 60000,
    CONNECT_TIMEOUT_SECONDS = 10,
    KEEPALIVE_SECONDS = 30,
};

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)
DEFINE_CLEANUP(char *, curl_free)

/* The multi handle keeps the socket between transfers, and lets a stop interrupt one. */
struct connection {
    CURLM *multi;
    CURL *easy;
    curl_socket_t socket; /* of the last transfer, or CURL_SOCKET_BAD */
};

struct kube_client {
    const struct kube_config *config;
    char *manager;
    char *user_agent;
    char *url;         /* the server's, with tls-server-name as its host where that is set */
    char *host_header; /* these two then lead back to the real host; else NULL */
    struct curl_slist *connect_to;
    const char *proxy; /* "": none */

    pthread_mutex_t lock;
    struct connection idle[MAX_IDLE_CONNECTIONS];
    size_t idle_count;
    struct hurry hurry;
};

struct exchange {
    const struct transport_request *request;
    struct connection connection;
    struct error *err;
    struct buffer refusal;
    char curl_error[CURL_ERROR_SIZE];
    int64_t deadline_ms;
    int64_t heard_ms;
    long status;
    bool sent;
    bool accepted;
    bool abandoned;
};

static struct metric requests = {
    .name = "kubefpga_api_requests_total",
    .help = "Requests to the API server, by method and HTTP status (none: no answer).",
    .type = METRIC_COUNTER,
    .labels = { "method", "code" },
};

static const char *choose_proxy(const struct kube_config *config)
{
    if (config->proxy_url)
        return config->proxy_url;
    /* A proxy that pods are given for the internet cannot reach the cluster's Services. */
    return config->in_cluster ? "" : kube_proxy_for(config->server);
}

/* libcurl verifies the URL's host, so the name goes there and the real host into a redirection. */
static int use_server_name(struct kube_client *client, CURLU *url, const char *host,
                           struct error *err)
{
    const char *name = client->config->tls_server_name;
    AUTO_FREE char *url_host = strchr(name, ':') ? xasprintf("[%s]", name) : xstrdup(name);
    AUTO(curl_free) char *port = NULL;
    AUTO(curl_free) char *renamed = NULL;

    if (curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) ||
        curl_url_set(url, CURLUPART_HOST, url_host, 0) ||
        curl_url_get(url, CURLUPART_URL, &renamed, 0))
        return error_set(err, "tls-server-name \"%s\" is not a host name", name);

    size_t length = strlen(renamed) - (text_ends_with(renamed, "/") ? 1 : 0);
    AUTO_FREE char *route = xasprintf("::%s:", host);
    client->url = xstrndup(renamed, length);
    client->host_header = xasprintf("Host: %s:%s", host, port);
    client->connect_to = curl_slist_append(NULL, route);
    return 0;
}

static int choose_route(struct kube_client *client, struct error *err)
{
    const struct kube_config *config = client->config;
    AUTO(curl_url_cleanup) CURLU *url = curl_url();
    AUTO(curl_free) char *host = NULL;

    if (curl_url_set(url, CURLUPART_URL, config->server, 0) ||
        curl_url_get(url, CURLUPART_HOST, &host, 0))
        return error_set(err, "the API server's address \"%s\" is not a URL", config->server);

    client->proxy = choose_proxy(config);
    if (config->tls_server_name)
        return use_server_name(client, url, host, err);
    client->url = xstrdup(config->server);
    return 0;
}

struct kube_client *kube_client_new(const struct kube_config *config, const char *component,
                                    struct error *err)
{
    AUTO(kube_client_free) struct kube_client *client = xcalloc(1, sizeof *client);

    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        abort();
    pthread_mutex_init(&client->lock, NULL);
    client->config = config;
    client->manager = xasprintf("kubefpga-%s", component);
    /* The server names the manager of the fields that we write after the part before the slash. */
    client->user_agent = xasprintf("%s/" KUBEFPGA_VERSION, client->manager);
    return choose_route(client, err) == 0 ? STEAL(client) : NULL;
}

const char *transport_manager(const struct kube_client *client)
{
    return client->manager;
}

const struct kube_config *transport_config(const struct kube_client *client)
{
    return client->config;
}

void kube_client_hurry(struct kube_client *client)
{
    LOCK_SCOPE(&client->lock);
    client->hurry.waiting++;
    client->hurry.begun++;
}

void kube_client_relax(struct kube_client *client)
{
    LOCK_SCOPE(&client->lock);
    client->hurry.waiting--;
}

struct hurry transport_hurry(struct kube_client *client)
{
    LOCK_SCOPE(&client->lock);
    return client->hurry;
}

bool kube_is_outage(const struct error *err)
{
    return err->code == 0 || err->code == KUBE_BAD_GATEWAY || err->code == KUBE_UNAVAILABLE;
}

static void connection_close(struct connection connection)
{
    curl_easy_cleanup(connection.easy);
    curl_multi_cleanup(connection.multi);
}

static void close_idle_connections(struct kube_client *client)
{
    LOCK_SCOPE(&client->lock);
    while (client->idle_count > 0)
        connection_close(client->idle[--client->idle_count]);
}

void kube_client_free(struct kube_client *client)
{
    if (!client)
        return;
    close_idle_connections(client);
    curl_slist_free_all(client->connect_to);
    pthread_mutex_destroy(&client->lock);
    free(client->host_header);
    free(client->url);
    free(client->user_agent);
    free(client->manager);
    free(client);
}

/* libcurl takes TLS's goodbye for a sign of life, and a write cannot be tried twice. */
static bool is_closed_by_server(struct connection idle)
{
    return poll(&(struct pollfd){ .fd = idle.socket, .events = POLLIN }, 1, 0) != 0;
}

static struct connection connection_take(struct kube_client *client)
{
    LOCK_SCOPE(&client->lock);
    while (client->idle_count > 0) {
        struct connection idle = client->idle[--client->idle_count];

        if (!is_closed_by_server(idle))
            return idle;
        connection_close(idle);
    }

    struct connection fresh = { curl_multi_init(), curl_easy_init(), CURL_SOCKET_BAD };
    if (!fresh.multi || !fresh.easy)
        abort();
    curl_multi_setopt(fresh.multi, CURLMOPT_MAXCONNECTS, 1L);
    return fresh;
}

static void connection_return(struct kube_client *client, struct connection connection)
{
    curl_easy_reset(connection.easy);
    LOCK_SCOPE(&client->lock);
    if (client->idle_count < MAX_IDLE_CONNECTIONS)
        client->idle[client->idle_count++] = connection;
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

/*
 * When a reused connection dies before the answer, libcurl sends the request again on a new one.
 * A write may have taken effect by then.
 */
/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature */
static int on_connected(void *context, char *remote, char *local, int remote_port, int local_port)
{
    struct exchange *exchange = context;

    (void)remote, (void)local, (void)remote_port, (void)local_port;
    if (exchange->sent && !text_equal(exchange->request->method, "GET"))
        return CURL_PREREQFUNC_ABORT;
    exchange->sent = true;
    return CURL_PREREQFUNC_OK;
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

static struct curl_slist *make_headers(const struct kube_client *client,
                                       const struct transport_request *request,
                                       const struct kube_credentials *credentials)
{
    struct curl_slist *headers = NULL;

    add_header(&headers, "Accept: ", request->accept);
    add_header(&headers, "Content-Type: ", request->content_type);
    add_header(&headers, "Expect:", "");
    add_header(&headers, "", client->host_header);
    for (size_t i = 0; i < credentials->header_count; i++)
        add_header(&headers, "", credentials->headers[i]);
    return headers;
}

static void set_pem(CURL *easy, CURLoption option, char *pem)
{
    struct curl_blob blob = { .data = pem, .len = strlen(pem), .flags = CURL_BLOB_COPY };

    curl_easy_setopt(easy, option, &blob);
}

static void configure_trust(const struct kube_config *config, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (config->insecure) {
        curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
    } else if (config->ca_file || config->ca_data) {
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
        curl_easy_setopt(easy, CURLOPT_CAINFO, config->ca_file);
        if (config->ca_data)
            set_pem(easy, CURLOPT_CAINFO_BLOB, config->ca_data);
        /* Read the file for every new connection: it can be replaced. */
        curl_easy_setopt(easy, CURLOPT_CA_CACHE_TIMEOUT, 0L);
    }
}

static void configure_route(const struct kube_client *client,
                            const struct kube_credentials *credentials, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_CONNECT_TO, client->connect_to);
    kube_proxy_use(easy, client->proxy);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_SECONDS);

    configure_trust(client->config, easy);
    if (credentials->certificate) {
        set_pem(easy, CURLOPT_SSLCERT_BLOB, credentials->certificate);
        set_pem(easy, CURLOPT_SSLKEY_BLOB, credentials->key);
    }
}

static void configure_request(const struct kube_client *client, struct exchange *exchange,
                              struct curl_slist *headers)
{
    const struct transport_request *request = exchange->request;
    AUTO_FREE char *url = xasprintf("%s%s", client->url, request->path);
    CURL *easy = exchange->connection.easy;

    curl_easy_setopt(easy, CURLOPT_URL, url);
    /* An object named ".." must not lead to another path. */
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Else giving up waits for getaddrinfo(), and a leader would outlast its Lease. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, client->user_agent);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->body)
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, exchange->curl_error);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_connected);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
}

static int64_t exchange_time_left(const struct exchange *exchange)
{
    const struct transport_request *request = exchange->request;
    int64_t deadline = exchange->deadline_ms;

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

static enum transport_outcome judge(const struct kube_client *client, struct exchange *exchange,
                                    CURLcode code)
{
    const char *server = client->config->server;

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
        return exchange->sent ? TRANSPORT_TIMED_OUT : TRANSPORT_UNREACHABLE;
    }
    if (code == CURLE_ABORTED_BY_CALLBACK)
        TEXT_COPY(exchange->curl_error, "the request may have taken effect");
    error_set(exchange->err, "%s the API server at %s: %s",
              exchange->sent ? "lost the connection to" : "cannot reach", server,
              exchange->curl_error[0] ? exchange->curl_error : curl_easy_strerror(code));
    return exchange->sent ? TRANSPORT_BROKEN : TRANSPORT_UNREACHABLE;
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

/* A person may take any time to log in, and that does not count against the request. */
static int await_credentials(const struct kube_config *config, const struct stop *stop,
                             int64_t *deadline_ms, struct kube_credentials *out, struct error *err)
{
    if (config->unattended)
        return kube_config_credentials(config, *deadline_ms, stop, out, err);

    int64_t started_ms = clock_monotonic_ms();
    int result = kube_config_credentials(config, INT64_MAX, stop, out, err);

    *deadline_ms += clock_monotonic_ms() - started_ms;
    return result;
}

struct transport_result transport_send(struct kube_client *client,
                                       const struct transport_request *request, struct error *err)
{
    const struct kube_config *config = client->config;
    AUTO_CREDENTIALS struct kube_credentials credentials = { 0 };
    int64_t deadline_ms = request->deadline_ms;

    if (await_credentials(config, request->stop, &deadline_ms, &credentials, err) < 0)
        return (struct transport_result){ .outcome = TRANSPORT_UNREACHABLE, .retry_after_ms = -1 };

    struct connection connection = connection_take(client);
    struct exchange exchange = {
        .request = request,
        .connection = connection,
        .err = err,
        .deadline_ms = deadline_ms,
        .heard_ms = clock_monotonic_ms(),
    };
    struct curl_slist *headers = make_headers(client, request, &credentials);
    configure_request(client, &exchange, headers);
    configure_route(client, &credentials, connection.easy);

    curl_multi_add_handle(connection.multi, connection.easy);
    CURLcode code = run_transfer(&exchange);
    struct transport_result result = {
        .outcome = judge(client, &exchange, code),
        .accepted = exchange.accepted,
        .retry_after_ms = retry_after_ms(connection.easy),
    };
    curl_easy_getinfo(connection.easy, CURLINFO_ACTIVESOCKET, &connection.socket);
    curl_multi_remove_handle(connection.multi, connection.easy);

    /* What has cut off this connection has probably cut off the idle ones too. */
    if (result.outcome == TRANSPORT_TIMED_OUT || result.outcome == TRANSPORT_BROKEN)
        close_idle_connections(client);
    if (code == CURLE_OK)
        connection_return(client, connection);
    else
        connection_close(connection);
    if (exchange.status == KUBE_UNAUTHORIZED)
        kube_config_invalidate(config, &credentials);
    count_request(&exchange);
    curl_slist_free_all(headers);
    buffer_release(&exchange.refusal);
    return result;
}
