/* The HTTPS server that answers the API server's AdmissionReviews. */
#pragma once

#include <kubefpga/mapping/patch.h>
#include <kubefpga/objects/mapping_watch.h>
#include <kubefpga/webhook/paths.h>

#include <gnutls/abstract.h>

#define WEBHOOK_TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

/* What these point to must outlive the server. */
struct webhook_options {
    const char *address;
    int64_t read_timeout_ms; /* for a handshake, and for each whole request */
    gnutls_certificate_retrieve_function3 *retrieve_certificate;
    struct paths *paths; /* NULL where anybody is answered on /pods */
    struct catalog *catalog;
    struct mapping_watch *watch; /* asked before a name is denied; NULL without a cluster */
    struct patch_options patch;
};

struct webhook_server;

/* Logs "serving admission" with the port. Returns NULL on failure. */
struct webhook_server *webhook_server_start(const struct webhook_options *options,
                                            struct error *err);

/* Keeps serving, but from now on closes each connection after its next answer. */
void webhook_server_drain(struct webhook_server *server);

/* Accepts no more connections, finishes the requests that are under way, and frees it. */
void webhook_server_stop(struct webhook_server *server);
DEFINE_CLEANUP(struct webhook_server *, webhook_server_stop)

/* How many threads serve connections on this machine. */
unsigned webhook_server_threads(void);
