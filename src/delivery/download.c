/* Redirects are followed here and not by libcurl, so that each server gets its own credentials. */
#include "download.h"

#include "hop.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kube/proxy.h>

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <openssl/x509.h>

enum {
    MAX_REDIRECTS = 10,
    MAX_CA_BYTES = 8 << 20,
    /* A server that sends less than this within the timeout has stalled. */
    PROGRESS_BYTES = 64 << 10,
    POLL_MS = 200,
    HTTP_OK = 200,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_ACCEPTABLE = 406,
    HTTP_UNSUPPORTED_MEDIA_TYPE = 415,
};

DEFINE_CLEANUP(CURL *, curl_easy_cleanup)
DEFINE_CLEANUP(CURLM *, curl_multi_cleanup)
DEFINE_CLEANUP(struct curl_slist *, curl_slist_free_all)
DEFINE_CLEANUP(EVP_MD_CTX *, EVP_MD_CTX_free)

/* One request and its answer. */
struct transfer {
    const struct download *download;
    const struct hop *hop;
    bool verbatim; /* it takes any type, and undoes no Content-Encoding */
    CURL *easy;
    EVP_MD_CTX *digest;
    bool try_verbatim; /* it has failed, and written nothing, for not being so */
    int64_t received;
    int64_t deadline_ms;
    int write_errno;
    bool too_large;
};

static int64_t max_bytes(const struct download *download)
{
    return download->options->max_mib << 20;
}

static long read_number(CURL *easy, CURLINFO which)
{
    long number = 0;

    curl_easy_getinfo(easy, which, &number);
    return number;
}

static size_t receive(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    const struct download *download = transfer->download;
    size_t length = size * count;
    int64_t steps_before = transfer->received / PROGRESS_BYTES;

    transfer->received += (int64_t)length;
    /* The page that comes with an error or a redirect is dropped, and buys no time. */
    if (read_number(transfer->easy, CURLINFO_RESPONSE_CODE) != HTTP_OK)
        return transfer->received > max_bytes(download) ? 0 : length;

    transfer->too_large = transfer->received > max_bytes(download);
    if (transfer->too_large)
        return 0;
    if (file_write_all(download->fd, bytes, length) < 0) {
        transfer->write_errno = errno;
        return 0;
    }
    EVP_DigestUpdate(transfer->digest, bytes, length);
    *download->received += (int64_t)length;
    if (transfer->received / PROGRESS_BYTES > steps_before)
        transfer->deadline_ms = clock_monotonic_ms() + download->options->stall_ms;
    return length;
}

static int read_ca_file(const char *path, struct buffer *bundle, struct error *err)
{
    if (file_read(path, MAX_CA_BYTES, bundle, err) < 0)
        return error_wrap(err, "CA bundle");
    if (!strstr(buffer_text(bundle), "-----BEGIN CERTIFICATE-----"))
        return error_set(err, "the CA bundle %s holds no certificate in PEM", path);
    return 0;
}

/* A bundle takes the place of the system's, so that one is appended, where there is one. */
static int trust_ca_file(CURL *easy, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer bundle = { 0 };
    struct error ignored = { 0 };
    char *system_path = NULL;

    if (read_ca_file(path, &bundle, err) < 0)
        return -1;
    buffer_append_text(&bundle, "\n");
    curl_easy_getinfo(easy, CURLINFO_CAINFO, &system_path);
    if (system_path)
        file_read(system_path, MAX_CA_BYTES, &bundle, &ignored);

    struct curl_blob blob = { bundle.data, bundle.length, CURL_BLOB_COPY };
    curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB, &blob);
    curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO_BLOB, &blob);
    return 0;
}

static int configure(struct transfer *transfer, struct curl_slist *headers, struct error *err)
{
    const struct download *download = transfer->download;
    const char *ca_file = download->options->ca_file;
    CURL *easy = transfer->easy;

    curl_easy_setopt(easy, CURLOPT_URL, transfer->hop->url);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "kubefpga/" KUBEFPGA_VERSION);
    /* We ask for no encoding, but a bucket sends the one that the file was stored with. */
    curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, transfer->verbatim ? NULL : "identity");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Or a transfer that is given up would wait for a name server that has stalled. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(easy, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)max_bytes(download));
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    kube_proxy_use(easy, kube_proxy_for(transfer->hop->url));
    return ca_file ? trust_ca_file(easy, ca_file, err) : 0;
}

static int await_end(struct transfer *transfer, CURLM *multi, CURLcode *result, struct error *err)
{
    const struct download *download = transfer->download;
    int count;

    transfer->deadline_ms = clock_monotonic_ms() + download->options->stall_ms;
    for (;;) {
        CURLMcode code = curl_multi_perform(multi, &count);
        const CURLMsg *end = curl_multi_info_read(multi, &count);

        if (code != CURLM_OK)
            return error_set_code(err, DOWNLOAD_FAILED, "%s", curl_multi_strerror(code));
        if (end) {
            *result = end->data.result;
            return 0;
        }
        if (*download->cancelled)
            return error_set_code(err, DOWNLOAD_CANCELLED, "cancelled");
        if (clock_monotonic_ms() >= transfer->deadline_ms)
            return error_set_code(err, DOWNLOAD_STALLED, "stalled: less than 64 KiB came in %g s",
                                  (double)download->options->stall_ms / 1000);
        curl_multi_poll(multi, NULL, 0, POLL_MS, NULL);
    }
}

/* libcurl's own detailed text is not used: it has timings, and can quote a proxy's URL. */
static int explain_failure(const struct transfer *transfer, CURLcode result, struct error *err)
{
    long proxy_status = read_number(transfer->easy, CURLINFO_HTTP_CONNECTCODE);
    long verification = read_number(transfer->easy, CURLINFO_SSL_VERIFYRESULT);
    long os_errno = read_number(transfer->easy, CURLINFO_OS_ERRNO);

    if (transfer->too_large || result == CURLE_FILESIZE_EXCEEDED)
        return error_set_code(err, DOWNLOAD_TOO_LARGE,
                              "the file is larger than the agent's limit of %" PRId64 " MiB",
                              transfer->download->options->max_mib);
    errno = transfer->write_errno;
    if (errno != 0)
        return error_set_errno(err, "write %s", transfer->download->destination);
    if (proxy_status > HTTP_OK)
        return error_set_code(err, DOWNLOAD_FAILED, "the proxy answered HTTP %ld", proxy_status);
    if (result == CURLE_PEER_FAILED_VERIFICATION)
        return error_set_code(err, DOWNLOAD_FAILED, "the certificate is not trusted: %s",
                              verification > X509_V_ERR_UNSPECIFIED
                                  ? X509_verify_cert_error_string(verification)
                                  : "it is for another host, or the proxy's");
    errno = (int)os_errno;
    if (errno != 0)
        error_set_errno(err, "%s", curl_easy_strerror(result));
    else
        error_set(err, "%s", curl_easy_strerror(result));
    err->code = DOWNLOAD_FAILED;
    return -1;
}

static int explain_status(const struct transfer *transfer, long status, struct error *err)
{
    const char *hint = "";

    if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN)
        hint = transfer->hop->authorization ? " to our credentials"
                                            : ", and the agent has no credentials for it";
    return error_set_code(err, DOWNLOAD_FAILED, "the server answered HTTP %ld%s", status, hint);
}

static int judge(struct transfer *transfer, CURLcode result, char **redirect, struct error *err)
{
    long status = read_number(transfer->easy, CURLINFO_RESPONSE_CODE);
    char *location = NULL;

    /* Uploaders leave labels such as aws-chunked on files that are not encoded at all. */
    transfer->try_verbatim = status == HTTP_NOT_ACCEPTABLE ||
                             status == HTTP_UNSUPPORTED_MEDIA_TYPE ||
                             (result == CURLE_BAD_CONTENT_ENCODING && transfer->received == 0);
    if (status == HTTP_OK && result == CURLE_OK)
        return 0;
    if (status <= HTTP_OK)
        return explain_failure(transfer, result, err);
    curl_easy_getinfo(transfer->easy, CURLINFO_REDIRECT_URL, &location);
    if (!location)
        return explain_status(transfer, status, err);
    *redirect = xstrdup(location);
    return 0;
}

static struct curl_slist *list_headers(const struct transfer *transfer)
{
    const char *authorization = transfer->hop->authorization;
    struct curl_slist *headers = authorization ? curl_slist_append(NULL, authorization) : NULL;

    /* Asked for any type, GitHub's API describes a release's asset in place of sending it. */
    return transfer->verbatim ? headers
                              : curl_slist_append(headers, "Accept: application/octet-stream");
}

/* On success the file is written, or else `redirect` is set, which the caller frees. */
static int request(struct transfer *transfer, char **redirect, struct error *err)
{
    AUTO(curl_slist_free_all) struct curl_slist *headers = list_headers(transfer);
    AUTO(curl_multi_cleanup) CURLM *multi = curl_multi_init();
    AUTO(curl_easy_cleanup) CURL *easy = curl_easy_init();
    CURLcode result = CURLE_OK;

    if (!multi || !easy)
        return error_set_code(err, DOWNLOAD_FAILED, "libcurl cannot start a transfer");
    transfer->easy = easy;
    if (configure(transfer, headers, err) < 0) {
        err->code = DOWNLOAD_FAILED;
        return -1;
    }
    curl_multi_add_handle(multi, easy);

    int ended = await_end(transfer, multi, &result, err);

    curl_multi_remove_handle(multi, easy);
    return ended < 0 ? -1 : judge(transfer, result, redirect, err);
}

static int visit(const struct download *download, const struct hop *hop, EVP_MD_CTX *digest,
                 char **redirect, struct error *err)
{
    struct transfer first = { .download = download, .hop = hop, .digest = digest };
    struct transfer second = first;

    if (request(&first, redirect, err) == 0)
        return 0;
    second.verbatim = true;
    return first.try_verbatim ? request(&second, redirect, err) : -1;
}

static int follow(const struct download *download, EVP_MD_CTX *digest, struct error *err)
{
    AUTO_HOP struct hop hop = { 0 };
    AUTO_FREE char *url = xstrdup(download->url);

    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        const char *how = redirects > 0 ? "redirected download" : "download";

        if (hop_advance(&hop, url, download->options->credentials_directory, err) < 0) {
            err->code = DOWNLOAD_FAILED;
            return error_wrap(err, "%s", how);
        }
        free(STEAL(url));
        if (visit(download, &hop, digest, &url, err) < 0)
            return error_wrap(err, "%s from %s", how, hop.origin);
        if (!url)
            return 0;
    }
    return error_set_code(err, DOWNLOAD_FAILED, "download from %s: more than %d redirects",
                          hop.origin, MAX_REDIRECTS);
}

int download_run(const struct download *download, char sha256[BITSTREAM_DIGEST_SIZE],
                 struct error *err)
{
    AUTO(EVP_MD_CTX_free) EVP_MD_CTX *context = EVP_MD_CTX_new();
    uint8_t digest[SHA256_DIGEST_LENGTH];

    if (!context || !EVP_DigestInit_ex(context, EVP_sha256(), NULL))
        return error_set_code(err, DOWNLOAD_FAILED, "OpenSSL has no SHA-256");
    if (follow(download, context, err) < 0)
        return -1;
    EVP_DigestFinal_ex(context, digest, NULL);
    text_hex_encode(digest, sizeof digest, sha256);
    return 0;
}

int download_check_options(const struct delivery_options *options, struct error *err)
{
    AUTO_BUFFER struct buffer bundle = { 0 };

    if (options->max_mib < 1 || options->max_mib > BITSTREAM_MAX_SIZE >> 20)
        return error_set(err, "--download-max-mib must be from 1 to %d", BITSTREAM_MAX_SIZE >> 20);
    if (options->stall_ms < 1)
        return error_set(err, "--download-stall-timeout must be more than 0");
    return options->ca_file ? read_ca_file(options->ca_file, &bundle, err) : 0;
}
