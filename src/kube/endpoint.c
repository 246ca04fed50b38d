#include "endpoint.h"

#include <kubefpga/base/text.h>

#include <arpa/inet.h>

enum {
    CONNECT_TIMEOUT_SECONDS = 10,
    KEEPALIVE_SECONDS = 30,
};

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)
DEFINE_CLEANUP(char *, curl_free)

static bool is_loopback(const char *host)
{
    struct in_addr address;

    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return text_equal(host, "localhost") || text_equal(host, "[::1]");
}

static const char *choose_proxy(const struct kube_config *config, const char *host)
{
    if (config->proxy_url)
        return config->proxy_url;
    /* A proxy that pods are given for the internet cannot reach the cluster's Services. */
    return config->in_cluster || is_loopback(host) ? "" : NULL;
}

/* libcurl verifies the URL's host, so the name goes there and the real host into a redirection. */
static int use_server_name(struct endpoint *endpoint, CURLU *url, const char *host,
                           struct error *err)
{
    const char *name = endpoint->config->tls_server_name;
    AUTO_FREE char *url_host = strchr(name, ':') ? xasprintf("[%s]", name) : xstrdup(name);
    AUTO(curl_free) char *port = NULL;
    AUTO(curl_free) char *renamed = NULL;

    if (curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) ||
        curl_url_set(url, CURLUPART_HOST, url_host, 0) ||
        curl_url_get(url, CURLUPART_URL, &renamed, 0))
        return error_set(err, "tls-server-name \"%s\" is not a host name", name);

    size_t length = strlen(renamed) - (text_ends_with(renamed, "/") ? 1 : 0);
    AUTO_FREE char *route = xasprintf("::%s:", host);
    endpoint->url = xstrndup(renamed, length);
    endpoint->host_header = xasprintf("Host: %s:%s", host, port);
    endpoint->connect_to = curl_slist_append(NULL, route);
    return 0;
}

int endpoint_init(struct endpoint *endpoint, const struct kube_config *config, struct error *err)
{
    AUTO(curl_url_cleanup) CURLU *url = curl_url();
    AUTO(curl_free) char *host = NULL;

    *endpoint = (struct endpoint){ .config = config };
    if (curl_url_set(url, CURLUPART_URL, config->server, 0) ||
        curl_url_get(url, CURLUPART_HOST, &host, 0))
        return error_set(err, "the API server's address \"%s\" is not a URL", config->server);

    endpoint->proxy = choose_proxy(config, host);
    if (config->tls_server_name)
        return use_server_name(endpoint, url, host, err);
    endpoint->url = xstrdup(config->server);
    return 0;
}

void endpoint_release(struct endpoint *endpoint)
{
    free(endpoint->url);
    free(endpoint->host_header);
    curl_slist_free_all(endpoint->connect_to);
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

void endpoint_configure(const struct endpoint *endpoint, const struct kube_credentials *credentials,
                        CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_CONNECT_TO, endpoint->connect_to);
    curl_easy_setopt(easy, CURLOPT_PROXY, endpoint->proxy);
    if (endpoint->config->proxy_url)
        curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_SECONDS);

    configure_trust(endpoint->config, easy);
    if (credentials->certificate) {
        set_pem(easy, CURLOPT_SSLCERT_BLOB, credentials->certificate);
        set_pem(easy, CURLOPT_SSLKEY_BLOB, credentials->key);
    }
}
