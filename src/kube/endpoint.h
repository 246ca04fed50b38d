/* How libcurl reaches and trusts the server of a kube_config. */
#pragma once

#include <kubefpga/kube/config.h>

#include <curl/curl.h>

/* Does not change once made. */
struct endpoint {
    const struct kube_config *config;
    char *url;         /* the server's, with tls-server-name as its host where that is set */
    char *host_header; /* these two then lead back to the real host; else NULL */
    struct curl_slist *connect_to;
    const char *proxy; /* NULL: as the environment says; "": none */
};

/* Release it also after a failure. */
int endpoint_init(struct endpoint *endpoint, const struct kube_config *config, struct error *err);
void endpoint_release(struct endpoint *endpoint);

/* Sets the options for the route and for TLS. Both arguments must outlive the transfer. */
void endpoint_configure(const struct endpoint *endpoint, const struct kube_credentials *credentials,
                        CURL *easy);
