#include <kubefpga/bitstream/signature.h>

#include <kubefpga/base/file.h>
#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

#include <fcntl.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>

enum {
    MAX_SIGNATURE_FILE_BYTES = 64 << 10,
    MAX_KEY_FILE_BYTES = 1 << 20,
};

struct signature_keys {
    EVP_PKEY **items;
    size_t count;
};

DEFINE_CLEANUP(BIO *, BIO_free)
DEFINE_CLEANUP(ECDSA_SIG *, ECDSA_SIG_free)
DEFINE_CLEANUP(EVP_PKEY *, EVP_PKEY_free)
DEFINE_CLEANUP(EVP_PKEY_CTX *, EVP_PKEY_CTX_free)

static bool take_der(const char *bytes, size_t length, struct signature *signature)
{
    const uint8_t *next = signature->der;

    if (length == 0 || length > sizeof signature->der)
        return false;
    memcpy(signature->der, bytes, length);
    signature->length = length;

    AUTO(ECDSA_SIG_free) ECDSA_SIG *parsed = d2i_ECDSA_SIG(NULL, &next, (long)length);

    ERR_clear_error();
    return parsed && next == signature->der + length;
}

int signature_parse(const char *bytes, size_t length, struct signature *signature,
                    struct error *err)
{
    AUTO_FREE char *text = xstrndup(bytes, length);
    json_auto_t *bundle = json_loadb(bytes, length, 0, NULL);
    /* cosign 2 and cosign 3 each have their own form of bundle. */
    const json_t *bundled =
        JSON_AT(bundle, "base64Signature") ?: JSON_AT(bundle, "messageSignature", "signature");
    const char *base64 = bundle ? json_text_or_empty(bundled) : text;
    AUTO_BUFFER struct buffer decoded = { 0 };

    if (take_der(bytes, length, signature) ||
        (text_base64_decode(base64, &decoded) && take_der(decoded.data, decoded.length, signature)))
        return 0;
    return error_set(err, "it is not an ECDSA P-256 signature in DER, base64 or a cosign bundle");
}

int signature_read(const char *path, struct signature *signature, struct error *err)
{
    /* Without O_NONBLOCK, a FIFO of this name would hang the agent. */
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    AUTO_BUFFER struct buffer contents = { 0 };

    if (fd < 0)
        return error_set_errno(err, "open %s", path);
    if (file_read_fd(fd, path, MAX_SIGNATURE_FILE_BYTES, &contents, err) < 0)
        return -1;
    if (signature_parse(buffer_text(&contents), contents.length, signature, err) < 0)
        return error_wrap(err, "%s", path);
    return 0;
}

static int add_key(struct signature_keys *keys, const char *label, const uint8_t *der, long length,
                   struct error *err)
{
    char curve[32] = "";

    if (!text_equal(label, PEM_STRING_PUBLIC))
        return error_set(err, "is labelled \"%.40s\", not \"PUBLIC KEY\"", label);

    AUTO(EVP_PKEY_free) EVP_PKEY *key = d2i_PUBKEY(NULL, &der, length);

    if (!key)
        return error_set(err, "is damaged");
    if (!EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL) ||
        !text_equal(curve, SN_X9_62_prime256v1))
        return error_set(err, "is not an ECDSA P-256 key");
    keys->items = xreallocarray(keys->items, keys->count + 1, sizeof(EVP_PKEY *));
    keys->items[keys->count++] = STEAL(key);
    return 0;
}

/* Returns 1 for a key, 0 at the end, or -1. */
static int read_next_key(BIO *pem, struct signature_keys *keys, struct error *err)
{
    char *label = NULL;
    char *headers = NULL;
    uint8_t *der = NULL;
    long length = 0;

    if (!PEM_read_bio(pem, &label, &headers, &der, &length)) {
        bool at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;

        return at_end ? 0 : error_set(err, "is damaged");
    }

    int result = add_key(keys, label, der, length, err);

    OPENSSL_free(label);
    OPENSSL_free(headers);
    OPENSSL_free(der);
    return result < 0 ? -1 : 1;
}

/* OpenSSL silently passes over a key that is indented, or that follows a byte order mark. */
static char *tidy_lines(const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);
    struct buffer tidy = { 0 };

    for (char *rest = copy; rest;) {
        const char *line = text_skip_mark(strsep(&rest, "\r\n"));

        line += strspn(line, " \t");
        if (line[0])
            buffer_printf(&tidy, "%s\n", line);
    }
    return buffer_take(&tidy);
}

struct signature_keys *signature_keys_read(const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer contents = { 0 };

    if (file_read(path, MAX_KEY_FILE_BYTES, &contents, err) < 0)
        return NULL;

    AUTO_FREE char *text = tidy_lines(buffer_text(&contents));
    AUTO(BIO_free) BIO *pem = BIO_new_mem_buf(text, -1);
    AUTO(signature_keys_free) struct signature_keys *keys = xcalloc(1, sizeof *keys);
    struct error why = { 0 };
    int result;

    while ((result = read_next_key(pem, keys, &why)) > 0)
        continue;
    ERR_clear_error();
    if (result < 0)
        error_set(err, "%s: key %zu %s", path, keys->count + 1, why.text);
    else if (keys->count == 0)
        error_set(err, "%s holds no public key in PEM", path);
    else
        return STEAL(keys);
    return NULL;
}

void signature_keys_free(struct signature_keys *keys)
{
    if (!keys)
        return;
    for (size_t i = 0; i < keys->count; i++)
        EVP_PKEY_free(keys->items[i]);
    free(keys->items);
    free(keys);
}

static bool verify_with(EVP_PKEY *key, const struct signature *signature, const uint8_t *digest,
                        size_t length)
{
    AUTO(EVP_PKEY_CTX_free) EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(key, NULL);

    return context && EVP_PKEY_verify_init(context) == 1 &&
           EVP_PKEY_CTX_set_signature_md(context, EVP_sha256()) == 1 &&
           EVP_PKEY_verify(context, signature->der, signature->length, digest, length) == 1;
}

bool signature_verify(const struct signature_keys *keys, const struct signature *signature,
                      const char *sha256)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    size_t length = 0;
    bool valid = false;

    if (OPENSSL_hexstr2buf_ex(digest, sizeof digest, &length, sha256, '\0')) {
        for (size_t i = 0; i < keys->count && !valid; i++)
            valid = verify_with(keys->items[i], signature, digest, length);
    }
    ERR_clear_error();
    return valid;
}
