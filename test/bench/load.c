/*
 * Posts one body to a webhook on loopback, over kept-alive TLS connections that each have one
 * request under way, and prints what it measured as JSON. Handshakes are not counted. It speaks
 * HTTP itself because a general client costs more than the servers do, and would leave them idle.
 */
#include <kubefpga/base/clock.h>
#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>

#include <err.h>
#include <gnutls/gnutls.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <time.h>

/* What the API server agrees on where the processor has AES instructions. */
#define PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:-CIPHER-ALL:+AES-128-GCM"

enum {
    CONNECTIONS = 16,
    MAX_BODY_SIZE = 8 << 20,
    RECORD_SIZE = 16384,
    TIMEOUT_MS = 60000,
};

struct connection {
    gnutls_session_t tls;
    struct buffer response;
    int64_t sent_ns;
};

struct load {
    struct buffer request;
    struct connection connections[CONNECTIONS];
    struct pollfd sockets[CONNECTIONS];
    size_t total;
    size_t sent;
    size_t answered;
    int64_t *latencies_ns;
};

static int connect_to(uint16_t port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        err(1, "connect");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    return fd;
}

static gnutls_session_t shake_hands(int fd, gnutls_certificate_credentials_t credentials)
{
    gnutls_session_t tls;

    gnutls_init(&tls, GNUTLS_CLIENT);
    gnutls_priority_set_direct(tls, PRIORITIES, NULL);
    gnutls_credentials_set(tls, GNUTLS_CRD_CERTIFICATE, credentials);
    gnutls_transport_set_int(tls, fd);

    int status = gnutls_handshake(tls);
    if (status < 0)
        errx(1, "handshake: %s", gnutls_strerror(status));
    return tls;
}

static void send_request(struct load *load, struct connection *connection)
{
    if (load->sent == load->total)
        return;
    load->sent++;
    connection->sent_ns = clock_monotonic_ns();
    for (size_t at = 0; at < load->request.length;) {
        ssize_t length =
            gnutls_record_send(connection->tls, load->request.data + at, load->request.length - at);

        if (length < 0)
            errx(1, "send: %s", gnutls_strerror((int)length));
        at += (size_t)length;
    }
}

static bool is_whole(const struct buffer *response)
{
    static const char length_header[] = "\r\nContent-Length:";
    const char *body = strstr(response->data, "\r\n\r\n");

    if (!body)
        return false;

    const char *length = strcasestr(response->data, length_header);
    if (!length)
        return text_ends_with(body, "\r\n0\r\n\r\n");
    return strlen(body + 4) >= strtoul(length + strlen(length_header), NULL, 10);
}

static void receive(struct load *load, struct connection *connection)
{
    struct buffer *response = &connection->response;
    char record[RECORD_SIZE];
    ssize_t length = gnutls_record_recv(connection->tls, record, sizeof record);

    if (length == GNUTLS_E_AGAIN) /* the record was a session ticket */
        return;
    if (length <= 0)
        errx(1, "the server closed a connection");
    buffer_append(response, record, (size_t)length);
    if (!is_whole(response))
        return;
    if (!text_starts_with(response->data, "HTTP/1.1 200") ||
        (!strstr(response->data, "\"allowed\":true") &&
         !strstr(response->data, "\"allowed\": true")))
        errx(1, "the pod was not admitted: %s", response->data);
    load->latencies_ns[load->answered++] = clock_monotonic_ns() - connection->sent_ns;
    buffer_consume(response, response->length);
    send_request(load, connection);
}

static void run(struct load *load)
{
    for (size_t i = 0; i < CONNECTIONS; i++)
        send_request(load, &load->connections[i]);
    while (load->answered < load->total) {
        if (poll(load->sockets, CONNECTIONS, TIMEOUT_MS) <= 0)
            errx(1, "the server does not answer");
        for (size_t i = 0; i < CONNECTIONS; i++) {
            if (load->sockets[i].revents)
                receive(load, &load->connections[i]);
        }
    }
}

static void build_request(const char *body_file, struct buffer *request)
{
    AUTO_BUFFER struct buffer body = { 0 };
    struct error error = { 0 };

    if (file_read(body_file, MAX_BODY_SIZE, &body, &error) < 0)
        errx(1, "%s", error.text);
    buffer_printf(request,
                  "POST /pods?timeout=10s HTTP/1.1\r\nHost: 127.0.0.1\r\n"
                  "User-Agent: kube-apiserver-admission\r\nContent-Length: %zu\r\n"
                  "Accept: application/json, */*\r\nContent-Type: application/json\r\n\r\n",
                  body.length);
    buffer_append(request, body.data, body.length);
}

/* User and system time of all its threads. */
static double cpu_seconds(pid_t pid)
{
    clockid_t clock;
    struct timespec time;

    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
        errx(1, "cannot read the CPU time of process %d", pid);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int compare_times(const void *a, const void *b)
{
    int64_t difference = *(const int64_t *)a - *(const int64_t *)b;

    return (difference > 0) - (difference < 0);
}

static double percentile_us(const struct load *load, size_t percent)
{
    size_t rank = load->total * percent / 100;

    return (double)load->latencies_ns[rank] / 1e3;
}

int main(int argc, char **argv)
{
    static struct load load;
    gnutls_certificate_credentials_t credentials;

    if (argc != 5 || strtol(argv[4], NULL, 10) <= 0)
        errx(2, "usage: load PORT SERVER-PID BODY-FILE REQUESTS");
    pid_t server = (pid_t)strtol(argv[2], NULL, 10);
    load.total = strtoul(argv[4], NULL, 10);
    load.latencies_ns = xcalloc(load.total, sizeof *load.latencies_ns);
    build_request(argv[3], &load.request);

    gnutls_certificate_allocate_credentials(&credentials);
    for (size_t i = 0; i < CONNECTIONS; i++) {
        int fd = connect_to((uint16_t)strtoul(argv[1], NULL, 10));

        load.sockets[i] = (struct pollfd){ .fd = fd, .events = POLLIN };
        load.connections[i].tls = shake_hands(fd, credentials);
    }

    double cpu_before = cpu_seconds(server);
    int64_t start_ns = clock_monotonic_ns();
    run(&load);
    double seconds = (double)(clock_monotonic_ns() - start_ns) / 1e9;
    double cpu = cpu_seconds(server) - cpu_before;

    qsort(load.latencies_ns, load.total, sizeof *load.latencies_ns, compare_times);
    printf("{\"cpu_us\": %.3f, \"rate\": %.1f, \"p50_us\": %.1f, \"p99_us\": %.1f}\n",
           cpu * 1e6 / (double)load.total, (double)load.total / seconds, percentile_us(&load, 50),
           percentile_us(&load, 99));
    return 0;
}
