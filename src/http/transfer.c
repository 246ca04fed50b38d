#include "transfer.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kube/proxy.h>

#include <errno.h>
#include <inttypes.h>
#include <openssl/x509.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    MAX_CA_BYTES = 8 << 20,
    /* libcurl tells where a redirect leads only after its page, which may repeat a long URL. */
    MAX_PAGE_BYTES = 256 << 10,
    POLL_MS = 200,
};

DEFINE_CLEANUP(CURL *, curl_easy_cleanup)
DEFINE_CLEANUP(CURLM *, curl_multi_cleanup)
DEFINE_CLEANUP(struct curl_slist *, curl_slist_free_all)

static long read_number(CURL *easy, CURLINFO which)
{
    long number = 0;

    curl_easy_getinfo(easy, which, &number);
    return number;
}

static void read_headers(CURL *easy, const char *name, struct buffer *values)
{
    struct curl_header *header;

    for (size_t i = 0; curl_easy_header(easy, name, i, CURLH_HEADER, -1, &header) == CURLHE_OK; i++)
        buffer_printf(values, "%s%s", i > 0 ? ", " : "", header->value);
}

static bool has_body(const struct transfer *transfer, long status)
{
    return status == HTTP_OK || (status == HTTP_PARTIAL_CONTENT && transfer->offset > 0);
}

int64_t http_file_size(const struct http_file *file)
{
    return file ? lseek(file->fd, 0, SEEK_END) : 0;
}

int http_file_clear(struct http_file *file, struct error *err)
{
    file->is_pieced = false;
    if (ftruncate(file->fd, 0) < 0 || lseek(file->fd, 0, SEEK_SET) < 0)
        return error_set_errno(err, "write %s", file->name);
    return 0;
}

static int begin_body(struct transfer *transfer, long status, struct error *err)
{
    struct http_file *file = transfer->request->file;

    /* A server may ignore the range, and send it all. */
    if (status == HTTP_OK)
        return file ? http_file_clear(file, err) : 0;

    AUTO_FREE char *expected = xasprintf("bytes %" PRId64 "-", transfer->offset);
    AUTO_BUFFER struct buffer range = { 0 };

    read_headers(transfer->easy, "Content-Range", &range);
    transfer->range_refused = !text_starts_with(buffer_text(&range), expected);
    if (transfer->range_refused)
        return error_set_code(err, DOWNLOAD_FAILED, "the server sent another part of the file");

    const char *slash = strchr(buffer_text(&range), '/');

    transfer->whole_size = slash ? strtoll(slash + 1, NULL, 10) : 0;
    transfer->size = transfer->offset;
    file->is_pieced = true;
    return 0;
}

static int refuse_as_too_large(const struct http_request *request, struct error *err)
{
    if (!request->file)
        return error_set_code(err, DOWNLOAD_FAILED, "the answer is larger than %" PRId64 " KiB",
                              request->max_bytes >> 10);
    return error_set_code(err, DOWNLOAD_TOO_LARGE,
                          "the file is larger than the limit of %" PRId64 " MiB",
                          request->max_bytes >> 20);
}

static int keep(struct transfer *transfer, const char *bytes, size_t length, struct error *err)
{
    const struct http_client *client = transfer->client;
    const struct http_file *file = transfer->request->file;

    transfer->size += (int64_t)length;
    if (MAX(transfer->size, transfer->whole_size) > transfer->request->max_bytes)
        return refuse_as_too_large(transfer->request, err);
    if (!file)
        buffer_append(&transfer->answer->body, bytes, length);
    else if (file_write_all(file->fd, bytes, length) < 0)
        return error_set_errno(err, "write %s", file->name);
    else if (client->progress)
        client->progress(client->context, (int64_t)length, transfer->size);
    return 0;
}

static size_t receive(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    long status = read_number(transfer->easy, CURLINFO_RESPONSE_CODE);
    size_t length = size * count;
    int64_t before = transfer->received;

    transfer->received += (int64_t)length;
    /* The page that comes with an error or a redirect buys no time. */
    if (!has_body(transfer, status)) {
        buffer_append(&transfer->answer->body, bytes, length);
        return transfer->received > MAX_PAGE_BYTES ? 0 : length;
    }
    if ((before == 0 && begin_body(transfer, status, &transfer->fault) < 0) ||
        keep(transfer, bytes, length, &transfer->fault) < 0)
        return 0;
    if (transfer->received / TRANSFER_PROGRESS_BYTES > before / TRANSFER_PROGRESS_BYTES)
        transfer->deadline_ms = clock_monotonic_ms() + transfer->client->stall_ms;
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

int http_check_ca_file(const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer bundle = { 0 };

    return read_ca_file(path, &bundle, err);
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
    const struct http_request *request = transfer->request;
    const char *ca_file = transfer->client->ca_file;
    AUTO_FREE char *range = xasprintf("%" PRId64 "-", transfer->offset);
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
    curl_easy_setopt(easy, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)request->max_bytes);
    curl_easy_setopt(easy, CURLOPT_RANGE, transfer->offset > 0 ? range : NULL);
    if (request->form)
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->form);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    kube_proxy_use(easy, kube_proxy_for(transfer->hop->url));
    return ca_file ? trust_ca_file(easy, ca_file, err) : 0;
}

static int await_end(struct transfer *transfer, CURLM *multi, CURLcode *result, struct error *err)
{
    const struct http_client *client = transfer->client;
    int count;

    transfer->deadline_ms = clock_monotonic_ms() + client->stall_ms;
    for (;;) {
        CURLMcode code = curl_multi_perform(multi, &count);
        const CURLMsg *end = curl_multi_info_read(multi, &count);

        if (code != CURLM_OK)
            return error_set_code(err, DOWNLOAD_FAILED, "%s", curl_multi_strerror(code));
        if (end) {
            *result = end->data.result;
            return 0;
        }
        if (client->cancelled && *client->cancelled)
            return error_set_code(err, DOWNLOAD_CANCELLED, "cancelled");
        if (clock_monotonic_ms() >= transfer->deadline_ms)
            return error_set_code(err, DOWNLOAD_STALLED, "stalled: less than 64 KiB came in %g s",
                                  (double)client->stall_ms / 1000);
        curl_multi_poll(multi, NULL, 0, POLL_MS, NULL);
    }
}

/* libcurl's own detailed text is not used: it has timings, and can quote a proxy's URL. */
static int explain_failure(const struct transfer *transfer, CURLcode result, struct error *err)
{
    long proxy_status = read_number(transfer->easy, CURLINFO_HTTP_CONNECTCODE);
    long verification = read_number(transfer->easy, CURLINFO_SSL_VERIFYRESULT);
    long os_errno = read_number(transfer->easy, CURLINFO_OS_ERRNO);

    if (transfer->fault.text[0]) {
        *err = transfer->fault;
        return -1;
    }
    if (result == CURLE_FILESIZE_EXCEEDED)
        return refuse_as_too_large(transfer->request, err);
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

static void note_refusal(struct transfer *transfer, long status)
{
    char *location = NULL;
    curl_off_t seconds = 0;

    curl_easy_getinfo(transfer->easy, CURLINFO_REDIRECT_URL, &location);
    curl_easy_getinfo(transfer->easy, CURLINFO_RETRY_AFTER, &seconds);
    transfer->redirect = location ? xstrdup(location) : NULL;
    transfer->retry_after_s = seconds;
    transfer->try_verbatim = !transfer->request->accept && (status == HTTP_NOT_ACCEPTABLE ||
                                                            status == HTTP_UNSUPPORTED_MEDIA_TYPE);
    transfer->range_refused =
        transfer->offset > 0 && (status == HTTP_RANGE_NOT_SATISFIABLE ||
                                 status == HTTP_BAD_REQUEST || status == HTTP_NOT_IMPLEMENTED);
    read_headers(transfer->easy, "WWW-Authenticate", &transfer->answer->challenges);
}

static int judge(struct transfer *transfer, CURLcode result, struct error *err)
{
    long status = read_number(transfer->easy, CURLINFO_RESPONSE_CODE);

    if (status > HTTP_OK && !has_body(transfer, status)) {
        transfer->answer->status = status;
        note_refusal(transfer, status);
        return 0;
    }
    /* Uploaders leave labels such as aws-chunked on files that are not encoded at all. */
    transfer->try_verbatim = result == CURLE_BAD_CONTENT_ENCODING && transfer->received == 0;
    transfer->answer->handshake_failed = result == CURLE_SSL_CONNECT_ERROR;
    if (result != CURLE_OK || status < HTTP_OK)
        return explain_failure(transfer, result, err);
    if (transfer->received == 0 && begin_body(transfer, status, err) < 0)
        return -1;
    if (transfer->size < transfer->whole_size)
        return explain_failure(transfer, CURLE_PARTIAL_FILE, err);
    transfer->answer->status = HTTP_OK;
    read_headers(transfer->easy, "Link", &transfer->answer->links);
    return 0;
}

static struct curl_slist *list_headers(const struct transfer *transfer)
{
    const char *authorization = transfer->hop->authorization;
    struct curl_slist *headers = authorization ? curl_slist_append(NULL, authorization) : NULL;
    /* Asked for any type, GitHub's API describes a release's asset in place of sending it. */
    const char *file_type = transfer->verbatim ? "*/*" : "application/octet-stream";
    AUTO_FREE char *accept = xasprintf("Accept: %s", transfer->request->accept ?: file_type);

    return curl_slist_append(headers, accept);
}

int transfer_run(struct transfer *transfer, struct error *err)
{
    AUTO(curl_slist_free_all) struct curl_slist *headers = list_headers(transfer);
    AUTO(curl_multi_cleanup) CURLM *multi = curl_multi_init();
    AUTO(curl_easy_cleanup) CURL *easy = curl_easy_init();
    CURLcode result = CURLE_OK;

    if (!multi || !easy)
        return error_set_code(err, DOWNLOAD_FAILED, "libcurl cannot start a transfer");
    transfer->easy = easy;
    transfer->offset = http_file_size(transfer->request->file);
    if (configure(transfer, headers, err) < 0) {
        err->code = DOWNLOAD_FAILED;
        return -1;
    }
    curl_multi_add_handle(multi, easy);

    int ended = await_end(transfer, multi, &result, err);

    curl_multi_remove_handle(multi, easy);
    return ended < 0 ? -1 : judge(transfer, result, err);
}
