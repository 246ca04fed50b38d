#include <kubefpga/webhook/certificates.h>

#include "certificate_manager.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/file.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/stop.h>
#include <kubefpga/base/text.h>
#include <kubefpga/pki/pki.h>

#include <gnutls/x509.h>

enum {
    MIN_LIFETIME_SECONDS = 3,
    MAX_LIFETIME_HOURS = 100 * 365 * 24,
    POLL_INTERVAL_MS = 1000,
    MAX_FILE_BYTES = 1 << 20,
};

struct certificates {
    struct certificate_manager *manager; /* or, for files, NULL and the rest */
    const char *cert_file;
    const char *key_file;
    char *served_chain;
    char *served_key;
    struct stop *stop;
    pthread_t thread;
};

DEFINE_CLEANUP(gnutls_certificate_credentials_t, gnutls_certificate_free_credentials)
DEFINE_CLEANUP(gnutls_x509_crt_t, gnutls_x509_crt_deinit)

/* The pair that handshakes get. It is global, since GnuTLS gives its callback no context. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gnutls_certificate_credentials_t served;

static struct metric expiry_time = {
    .name = "kubefpga_certificate_expiry_timestamp_seconds",
    .help = "When the certificate that the webhook serves expires, in Unix time.",
    .type = METRIC_GAUGE,
};

static struct metric reload_errors = {
    .name = "kubefpga_certificate_reload_errors_total",
    .help = "Looks at the certificate files that found no valid pair.",
    .type = METRIC_COUNTER,
};

static int check_lifetime(const char *flag, int64_t lifetime_ms, struct error *err)
{
    if (lifetime_ms < MIN_LIFETIME_SECONDS * 1000LL || lifetime_ms > MAX_LIFETIME_HOURS * 3600000LL)
        return error_set(err, "%s must be from %ds to %dh", flag, MIN_LIFETIME_SECONDS,
                         MAX_LIFETIME_HOURS);
    return 0;
}

static int check_name(const char *flag, const char *name, struct error *err)
{
    if (!name)
        return error_set(err, "--tls-secret needs %s", flag);
    return pki_host_is_valid(name) ? 0
                                   : error_set(err, "%s: \"%s\" is not a valid name", flag, name);
}

static int check_managed(const struct certificate_options *options, struct error *err)
{
    if (check_name("--tls-secret", options->secret, err) < 0 ||
        check_name("--namespace", options->namespace, err) < 0)
        return -1;
    if (options->configuration_count == 0)
        return error_set(err, "--tls-secret needs --webhook-configuration");
    if (!options->service && options->host_count == 0)
        return error_set(err, "--tls-secret needs --service or --tls-host");
    if (options->service && check_name("--service", options->service, err) < 0)
        return -1;
    for (size_t i = 0; i < options->host_count; i++) {
        if (check_name("--tls-host", options->hosts[i], err) < 0)
            return -1;
    }
    if (check_lifetime("--tls-ca-lifetime", options->ca_lifetime_ms, err) < 0)
        return -1;
    return check_lifetime("--tls-lifetime", options->lifetime_ms, err);
}

int certificate_options_check(const struct certificate_options *options, struct error *err)
{
    for (size_t i = 0; i < options->configuration_count; i++) {
        if (check_name("--webhook-configuration", options->configurations[i], err) < 0)
            return -1;
    }
    if (options->secret && (options->cert_file || options->key_file))
        return error_set(err, "--tls-secret cannot be used with --tls-cert or --tls-key");
    if (options->secret)
        return check_managed(options, err);
    if (!options->cert_file || !options->key_file)
        return error_set(err, "give --tls-cert and --tls-key, or else --tls-secret");
    if (options->service || options->host_count > 0)
        return error_set(err, "--service and --tls-host need --tls-secret");
    return 0;
}

static gnutls_datum_t datum_of(const char *text)
{
    return (gnutls_datum_t){ (unsigned char *)text, (unsigned)strlen(text) };
}

static int read_expiry(gnutls_certificate_credentials_t pair, int64_t *expiry)
{
    AUTO(gnutls_x509_crt_deinit) gnutls_x509_crt_t leaf = NULL;
    gnutls_datum_t der;
    int status = gnutls_certificate_get_crt_raw(pair, 0, 0, &der);

    if (status >= 0)
        status = gnutls_x509_crt_init(&leaf);
    if (status >= 0)
        status = gnutls_x509_crt_import(leaf, &der, GNUTLS_X509_FMT_DER);
    if (status >= 0)
        *expiry = gnutls_x509_crt_get_expiration_time(leaf);
    return status;
}

static void replace_served(gnutls_certificate_credentials_t pair)
{
    LOCK_SCOPE(&lock);
    if (served)
        gnutls_certificate_free_credentials(served);
    served = pair;
}

int served_certificate_set(const char *chain, const char *key, struct error *err)
{
    AUTO(gnutls_certificate_free_credentials) gnutls_certificate_credentials_t pair = NULL;
    gnutls_datum_t chain_pem = datum_of(chain), key_pem = datum_of(key);
    int64_t expiry = 0;
    int status = gnutls_certificate_allocate_credentials(&pair);

    /* This also proves that the key is the certificate's. */
    if (status >= 0)
        status =
            gnutls_certificate_set_x509_key_mem(pair, &chain_pem, &key_pem, GNUTLS_X509_FMT_PEM);
    if (status >= 0)
        status = read_expiry(pair, &expiry);
    if (status < 0)
        return error_set(err, "%s", gnutls_strerror(status));

    replace_served(STEAL(pair));
    series_set(metric_series(&expiry_time, NULL), (double)expiry);

    struct timestamp expires = clock_format_seconds(expiry * 1000000);
    if (expiry * 1000000 < clock_wall_us())
        log_warning("serving an expired certificate", LOG_TEXT("expires", expires.text));
    else
        log_info("serving a new certificate", LOG_TEXT("expires", expires.text));
    return 0;
}

static gnutls_privkey_t copy_key(void)
{
    gnutls_x509_privkey_t copy = NULL;
    gnutls_privkey_t key = NULL;

    if (gnutls_certificate_get_x509_key(served, 0, &copy) < 0)
        return NULL;
    if (gnutls_privkey_init(&key) >= 0 &&
        gnutls_privkey_import_x509(key, copy, GNUTLS_PRIVKEY_IMPORT_AUTO_RELEASE) >= 0)
        return key;
    gnutls_privkey_deinit(key);
    gnutls_x509_privkey_deinit(copy);
    return NULL;
}

static gnutls_pcert_st *copy_chain(unsigned *length)
{
    gnutls_datum_t der;
    unsigned count = 1;

    while (gnutls_certificate_get_crt_raw(served, 0, count, &der) >= 0)
        count++;

    gnutls_pcert_st *chain = gnutls_calloc(count, sizeof *chain);
    for (unsigned i = 0; chain && i < count; i++) {
        if (gnutls_certificate_get_crt_raw(served, 0, i, &der) < 0 ||
            gnutls_pcert_import_x509_raw(&chain[i], &der, GNUTLS_X509_FMT_DER, 0) < 0) {
            while (i > 0)
                gnutls_pcert_deinit(&chain[--i]);
            gnutls_free(chain);
            return NULL;
        }
    }
    *length = count;
    return chain;
}

/* Each session gets a copy that GnuTLS frees with it, so the pair can change at any moment. */
int certificates_retrieve(gnutls_session_t session, const struct gnutls_cert_retr_st *info,
                          gnutls_pcert_st **certs, unsigned int *certs_length,
                          gnutls_ocsp_data_st **ocsp, unsigned int *ocsp_length,
                          gnutls_privkey_t *privkey, unsigned int *flags)
{
    (void)session;
    (void)info;
    LOCK_SCOPE(&lock);
    gnutls_privkey_t key = served ? copy_key() : NULL;

    if (!key)
        return -1;
    *certs = copy_chain(certs_length);
    if (!*certs) {
        gnutls_privkey_deinit(key);
        return -1;
    }
    *privkey = key;
    *ocsp = NULL;
    *ocsp_length = 0;
    *flags = GNUTLS_CERT_RETR_DEINIT_ALL;
    return 0;
}

static int load_files(struct certificates *files, struct error *err)
{
    AUTO_BUFFER struct buffer chain = { 0 };
    AUTO_BUFFER struct buffer key = { 0 };

    if (file_read(files->cert_file, MAX_FILE_BYTES, &chain, err) < 0 ||
        file_read(files->key_file, MAX_FILE_BYTES, &key, err) < 0)
        return -1;
    if (text_equal(files->served_chain, buffer_text(&chain)) &&
        text_equal(files->served_key, buffer_text(&key)))
        return 0;

    if (!strstr(buffer_text(&chain), "CERTIFICATE-----"))
        return error_set(err, "%s holds no PEM certificate", files->cert_file);
    if (!strstr(buffer_text(&key), "PRIVATE KEY-----"))
        return error_set(err, "%s holds no PEM private key", files->key_file);
    if (served_certificate_set(buffer_text(&chain), buffer_text(&key), err) < 0)
        return error_wrap(err, "%s and %s", files->cert_file, files->key_file);

    free(files->served_chain);
    free(files->served_key);
    files->served_chain = buffer_take(&chain);
    files->served_key = buffer_take(&key);
    return 0;
}

/* Polls, because that sees every way of replacing a file, kubelet's swap of symlinks included. */
static void *follow_files(void *context)
{
    struct certificates *files = context;
    struct series *errors = metric_series(&reload_errors, NULL);
    struct error previous = { 0 };

    while (!stop_wait(files->stop, POLL_INTERVAL_MS)) {
        struct error err = { 0 };

        if (load_files(files, &err) < 0) {
            series_add(errors, 1);
            if (!text_equal(err.text, previous.text))
                log_warning("keeping the old certificate", LOG_ERROR(&err));
        }
        previous = err;
    }
    return NULL;
}

struct certificates *certificates_start(const struct certificate_options *options,
                                        struct kube_client *client, struct error *err)
{
    struct certificates *certificates = xcalloc(1, sizeof *certificates);

    if (options->secret) {
        certificates->manager = certificate_manager_start(options, client);
        return certificates;
    }
    certificates->cert_file = options->cert_file;
    certificates->key_file = options->key_file;
    if (load_files(certificates, err) < 0) {
        free(certificates);
        return NULL;
    }
    certificates->stop = stop_new();
    certificates->thread = xthread_start("certificates", follow_files, certificates);
    return certificates;
}

void certificates_stop(struct certificates *certificates)
{
    if (!certificates)
        return;
    if (certificates->manager) {
        certificate_manager_stop(certificates->manager);
    } else {
        stop_trigger(certificates->stop);
        pthread_join(certificates->thread, NULL);
        stop_free(certificates->stop);
    }
    replace_served(NULL);
    free(certificates->served_chain);
    free(certificates->served_key);
    free(certificates);
}

int certificates_ready(struct certificates *certificates, struct error *why_not)
{
    return certificates->manager ? certificate_manager_ready(certificates->manager, why_not) : 0;
}
