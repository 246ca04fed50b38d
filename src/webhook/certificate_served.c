#include "certificate_served.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/webhook/certificates.h>

#include <gnutls/x509.h>
#include <string.h>

DEFINE_CLEANUP(gnutls_certificate_credentials_t, gnutls_certificate_free_credentials)
DEFINE_CLEANUP(gnutls_x509_crt_t, gnutls_x509_crt_deinit)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gnutls_certificate_credentials_t served;

static struct metric expiry_time = {
    .name = "kubefpga_certificate_expiry_timestamp_seconds",
    .help = "When the certificate that the webhook serves expires, in Unix time.",
    .type = METRIC_GAUGE,
};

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

void served_certificate_clear(void)
{
    replace_served(NULL);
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
