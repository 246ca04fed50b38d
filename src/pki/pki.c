#include <kubefpga/pki/pki.h>

#include <kubefpga/base/text.h>

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sys/param.h>

/* It tells our CAs from users', in all that any release has stored. */
#define AUTHORITY_NAME "kubefpga webhook CA"

enum {
    BACKDATE_SECONDS = 3600,
    SERIAL_BITS = 127,
    MAX_HOST_LENGTH = 253,
};

struct extension {
    int nid;
    const char *value;
};

/* What sets a CA's certificate apart from a server's. */
struct profile {
    const char *curve;
    const char *common_name;
    struct extension extensions[7]; /* up to the first without a value */
};

DEFINE_CLEANUP(BIO *, BIO_free)
DEFINE_CLEANUP(BIGNUM *, BN_free)
DEFINE_CLEANUP(EVP_PKEY *, EVP_PKEY_free)
DEFINE_CLEANUP(X509 *, X509_free)
DEFINE_CLEANUP(X509_EXTENSION *, X509_EXTENSION_free)

static struct pki_pair *fail(struct error *err, const char *what)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());

    error_set(err, "%s%s%s", what, reason ? ": " : "", reason ? reason : "");
    ERR_clear_error();
    return NULL;
}

static BIO *checked(BIO *bio)
{
    if (!bio)
        abort();
    return bio;
}

static char *bio_text(BIO *bio)
{
    char *bytes = NULL;
    long length = BIO_get_mem_data(bio, &bytes);

    return length > 0 ? xstrndup(bytes, (size_t)length) : xstrdup("");
}

/* Given as the pass phrase, so that OpenSSL never asks for one on the terminal. */
static char no_pass_phrase[] = "";

static X509 *read_certificate(const char *pem)
{
    AUTO(BIO_free) BIO *bio = checked(BIO_new_mem_buf(pem, -1));

    return PEM_read_bio_X509(bio, NULL, NULL, no_pass_phrase);
}

static EVP_PKEY *read_key(const char *pem)
{
    AUTO(BIO_free) BIO *bio = checked(BIO_new_mem_buf(pem, -1));

    return PEM_read_bio_PrivateKey(bio, NULL, NULL, no_pass_phrase);
}

static int64_t expiry(const X509 *certificate)
{
    struct tm parts = { 0 };

    return ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &parts) ? timegm(&parts) : 0;
}

static bool is_own_authority(const X509 *certificate)
{
    const X509_NAME *subject = X509_get_subject_name(certificate);
    char text[sizeof "/CN=" AUTHORITY_NAME + 1];

    return X509_NAME_entry_count(subject) == 1 &&
           X509_NAME_cmp(subject, X509_get_issuer_name(certificate)) == 0 &&
           text_equal(X509_NAME_oneline(subject, text, sizeof text), "/CN=" AUTHORITY_NAME);
}

static struct pki_pair *pair_new(const X509 *certificate, const EVP_PKEY *key, struct error *err)
{
    AUTO(BIO_free) BIO *certificate_pem = checked(BIO_new(BIO_s_mem()));
    AUTO(BIO_free) BIO *key_pem = checked(BIO_new(BIO_s_mem()));

    if (!PEM_write_bio_X509(certificate_pem, certificate) ||
        !PEM_write_bio_PrivateKey(key_pem, key, NULL, NULL, 0, NULL, NULL))
        return fail(err, "cannot encode a certificate");

    struct pki_pair *pair = xmalloc(sizeof *pair);
    *pair = (struct pki_pair){ bio_text(certificate_pem), bio_text(key_pem), expiry(certificate),
                               is_own_authority(certificate) };
    return pair;
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
    X509V3_CTX context = { 0 };

    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (const struct extension *wanted = extensions; wanted->value; wanted++) {
        AUTO(X509_EXTENSION_free)
        X509_EXTENSION *made = X509V3_EXT_conf_nid(NULL, &context, wanted->nid, wanted->value);

        if (!made || !X509_add_ext(certificate, made, -1))
            return false;
    }
    return true;
}

static bool set_identity(X509 *certificate, const char *common_name)
{
    AUTO(BN_free) BIGNUM *serial = BN_new();

    return serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
           BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
           X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName,
                                      MBSTRING_UTF8, (const unsigned char *)common_name, -1, -1, 0);
}

static bool set_validity(X509 *certificate, int64_t now, int64_t expires)
{
    return ASN1_TIME_set(X509_getm_notBefore(certificate), now - BACKDATE_SECONDS) &&
           ASN1_TIME_set(X509_getm_notAfter(certificate), expires);
}

/* Without an issuer and its key, the certificate signs itself. */
static struct pki_pair *make_pair(const struct profile *profile, X509 *issuer, EVP_PKEY *issuer_key,
                                  int64_t now, int64_t expires, struct error *err)
{
    AUTO(EVP_PKEY_free) EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", profile->curve);
    AUTO(X509_free) X509 *certificate = X509_new();
    X509 *signer = issuer ? issuer : certificate;

    if (!key || !certificate || !X509_set_version(certificate, X509_VERSION_3) ||
        !set_identity(certificate, profile->common_name) ||
        !set_validity(certificate, now, expires) || !X509_set_pubkey(certificate, key) ||
        !X509_set_issuer_name(certificate, X509_get_subject_name(signer)) ||
        !add_extensions(certificate, signer, profile->extensions) ||
        !X509_sign(certificate, issuer ? issuer_key : key, NULL))
        return fail(err, "cannot make a certificate");
    return pair_new(certificate, key, err);
}

struct pki_pair *pki_authority_new(int64_t now, int64_t expires, struct error *err)
{
    static const struct profile authority = {
        .curve = "P-384",
        .common_name = AUTHORITY_NAME,
        .extensions = {
            { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
            { NID_key_usage, "critical,keyCertSign" },
            { NID_subject_key_identifier, "hash" },
        },
    };

    return make_pair(&authority, NULL, NULL, now, expires, err);
}

struct pki_pair *pki_authority_parse(const char *certificate, const char *key, struct error *err)
{
    AUTO(X509_free) X509 *parsed = read_certificate(certificate);

    if (!parsed)
        return fail(err, "cannot read the certificate");
    if (X509_check_ca(parsed) != 1)
        return fail(err, "the certificate is not a CA's");

    AUTO(EVP_PKEY_free) EVP_PKEY *parsed_key = read_key(key);
    if (!parsed_key)
        return fail(err, "cannot read the key");
    if (!X509_check_private_key(parsed, parsed_key))
        return fail(err, "the key is not the certificate's");
    return pair_new(parsed, parsed_key, err);
}

static bool is_address(const char *host)
{
    struct in6_addr address;

    return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

bool pki_host_is_valid(const char *host)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._";
    const char *name = text_starts_with(host, "*.") ? host + 2 : host;
    size_t length = strlen(name);

    if (is_address(host))
        return true;
    return length > 0 && length <= MAX_HOST_LENGTH && strspn(name, allowed) == length &&
           name[0] != '.' && name[length - 1] != '.' && !strstr(name, "..");
}

struct pki_pair *pki_issue(const struct pki_pair *authority, const char *const *hosts,
                           size_t host_count, int64_t now, int64_t expires, struct error *err)
{
    AUTO(X509_free) X509 *issuer = read_certificate(authority->certificate);
    AUTO(EVP_PKEY_free) EVP_PKEY *issuer_key = read_key(authority->key);
    AUTO_BUFFER struct buffer names = { 0 };

    if (!issuer || !issuer_key)
        return fail(err, "cannot read the CA");
    if (authority->expires <= now) {
        error_set(err, "the CA has expired");
        return NULL;
    }
    for (size_t i = 0; i < host_count; i++) {
        if (!pki_host_is_valid(hosts[i])) {
            error_set(err, "\"%s\" is neither a DNS name nor an IP address", hosts[i]);
            return NULL;
        }
        buffer_printf(&names, "%s%s:%s", i ? "," : "", is_address(hosts[i]) ? "IP" : "DNS",
                      hosts[i]);
    }

    const struct profile server = {
        .curve = "P-256",
        .common_name = "kubefpga webhook",
        .extensions = {
            { NID_basic_constraints, "critical,CA:FALSE" },
            { NID_key_usage, "critical,digitalSignature" },
            { NID_ext_key_usage, "serverAuth" },
            { NID_subject_key_identifier, "hash" },
            { NID_authority_key_identifier, "keyid,issuer" },
            { NID_subject_alt_name, buffer_text(&names) },
        },
    };
    return make_pair(&server, issuer, issuer_key, now,
                     expires < authority->expires ? expires : authority->expires, err);
}

struct pki_pair *pki_pair_copy(const struct pki_pair *pair)
{
    struct pki_pair *copy = xmalloc(sizeof *copy);

    *copy = (struct pki_pair){ xstrdup(pair->certificate), xstrdup(pair->key), pair->expires,
                               pair->is_own };
    return copy;
}

void pki_pair_free(struct pki_pair *pair)
{
    if (!pair)
        return;
    OPENSSL_cleanse(pair->key, strlen(pair->key));
    free(pair->key);
    free(pair->certificate);
    free(pair);
}

/* Reads past blocks that are damaged, as the API server does. NULL at the end. */
static X509 *next_certificate(BIO *bundle)
{
    X509 *certificate = NULL;
    size_t left = SIZE_MAX;

    while (!certificate && BIO_ctrl_pending(bundle) < left) {
        left = BIO_ctrl_pending(bundle);
        certificate = PEM_read_bio_X509(bundle, NULL, NULL, no_pass_phrase);
    }
    ERR_clear_error();
    return certificate;
}

bool pki_bundle_contains(const char *bundle, const struct pki_pair *authority)
{
    AUTO(X509_free) X509 *wanted = read_certificate(authority->certificate);
    AUTO(BIO_free) BIO *in = checked(BIO_new_mem_buf(bundle, -1));
    bool found = false;

    for (X509 *next; wanted && !found && (next = next_certificate(in)); X509_free(next))
        found = X509_cmp(next, wanted) == 0;
    return found;
}

int64_t pki_bundle_expiry(const char *bundle)
{
    AUTO(BIO_free) BIO *in = checked(BIO_new_mem_buf(bundle, -1));
    int64_t latest = 0;

    for (X509 *next; (next = next_certificate(in)); X509_free(next)) {
        if (expiry(next) > latest)
            latest = expiry(next);
    }
    return latest;
}

bool pki_bundle_contains_other(const char *bundle, const struct pki_pair *authority, int64_t now)
{
    AUTO(X509_free) X509 *known = read_certificate(authority->certificate);
    AUTO(BIO_free) BIO *in = checked(BIO_new_mem_buf(bundle, -1));
    bool found = false;

    for (X509 *next; known && !found && (next = next_certificate(in)); X509_free(next))
        found = expiry(next) >= now && X509_cmp(next, known) != 0;
    return found;
}

/* Up to the next block, or to the end of the last line of the block that begins here. */
static size_t piece_length(const char *text)
{
    const char *next_block = strstr(text + 1, "-----BEGIN ");
    size_t length = next_block ? (size_t)(next_block - text) : strlen(text);
    const char *last_line = memmem(text, length, "-----END ", strlen("-----END "));

    return last_line ? MIN(length, (size_t)(strchrnul(last_line, '\n') + 1 - text)) : length;
}

char *pki_bundle_without_own(const char *bundle, int64_t time)
{
    AUTO_BUFFER struct buffer kept = { 0 };

    while (*bundle) {
        AUTO_FREE char *piece = xstrndup(bundle, piece_length(bundle));
        AUTO(X509_free) X509 *certificate = read_certificate(piece);

        if (!certificate || !is_own_authority(certificate) || expiry(certificate) >= time)
            buffer_append_text(&kept, piece);
        bundle += strlen(piece);
    }
    ERR_clear_error();
    return xstrdup(buffer_text(&kept));
}
