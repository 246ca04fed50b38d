#include "download.h"

#include <kubefpga/base/text.h>
#include <kubefpga/registry/cosign.h>

static void count_bytes(void *context, int64_t added, int64_t size)
{
    const struct download *download = context;

    (void)size;
    *download->received += added;
}

static struct http_client client_for(struct download *download)
{
    const struct delivery_options *options = download->options;

    return (struct http_client){
        .ca_file = options->ca_file,
        .credentials_directory =
            reference_recognise(download->url) ? NULL : options->credentials_directory,
        .stall_ms = options->stall_ms,
        .cancelled = download->cancelled,
        .progress = count_bytes,
        .context = download,
    };
}

static struct login_source logins_for(const struct delivery_options *options)
{
    return (struct login_source){
        .pull_secrets = options->pull_secrets,
        .pull_secret_count = options->pull_secret_count,
    };
}

static int from_web_server(const struct download *download, struct http_client *client,
                           struct http_file *file, struct error *err)
{
    const struct http_request request = {
        .url = download->url,
        .max_bytes = download->options->max_mib << 20,
        .file = file,
    };
    AUTO_HTTP_ANSWER struct http_answer answer = { 0 };

    return http_fetch(client, &request, &answer, err);
}

/*
 * The file's digest is its blob's, so it is found wherever the tag has moved, and with none of the
 * requests for manifests that registries ration. Those only tell what is there instead, or make a
 * cache fetch the blob.
 */
static int from_registry(const struct download *download, struct http_client *client,
                         struct http_file *file, struct error *err)
{
    const struct login_source logins = logins_for(download->options);
    int64_t max_bytes = download->options->max_mib << 20;
    AUTO_REPOSITORY struct repository repository = { 0 };
    AUTO_ARTIFACT struct artifact artifact = { 0 };

    if (repository_open(&repository, download->url, client, &logins, err) < 0)
        return -1;

    int found = repository_download_blob(&repository, download->sha256, max_bytes, file, err);

    if (found == 0 && artifact_read(&repository, download->sha256, &artifact, err) == 0)
        found = repository_download_blob(&repository, download->sha256, max_bytes, file, err);
    return found > 0 ? 0 : -1;
}

static int fetch_and_check(struct download *download, struct http_file *file, struct error *err)
{
    struct http_client client = client_for(download);
    char sha256[BITSTREAM_DIGEST_SIZE];
    int result = reference_recognise(download->url) ? from_registry(download, &client, file, err)
                                                    : from_web_server(download, &client, file, err);

    download->retry_after_ms = client.retry_after_ms;
    if (result < 0)
        return -1;
    if (bitstream_sha256_fd(file->fd, sha256, err) < 0)
        return error_wrap(err, "%s", file->name);
    if (text_equal(sha256, download->sha256))
        return 0;
    return error_set_code(err, DOWNLOAD_WRONG_DIGEST,
                          "the download has SHA-256 %s, which is not the declared one", sha256);
}

int download_file(struct download *download, struct http_file *file, struct error *err)
{
    if (fetch_and_check(download, file, err) == 0)
        return 0;
    /* The beginning may have come from another file, so the server is not yet to blame. */
    if (err->code != DOWNLOAD_WRONG_DIGEST || !file->is_pieced || http_file_clear(file, err) < 0)
        return -1;
    return fetch_and_check(download, file, err);
}

int download_proof(struct download *download, json_t **proof, struct error *err)
{
    const struct login_source logins = logins_for(download->options);
    struct http_client client = client_for(download);
    AUTO_REPOSITORY struct repository repository = { 0 };
    AUTO_ARTIFACT struct artifact artifact = { 0 };
    bool failed = repository_open(&repository, download->url, &client, &logins, err) < 0 ||
                  artifact_read(&repository, download->sha256, &artifact, err) < 0 ||
                  cosign_gather(&repository, &artifact, proof, err) < 0;

    download->retry_after_ms = client.retry_after_ms;
    return failed ? -1 : 0;
}

int download_check_options(const struct delivery_options *options, struct error *err)
{
    if (options->max_mib < 1 || options->max_mib > BITSTREAM_MAX_SIZE >> 20)
        return error_set(err, "--download-max-mib must be from 1 to %d", BITSTREAM_MAX_SIZE >> 20);
    if (options->stall_ms < 1)
        return error_set(err, "--download-stall-timeout must be more than 0");
    return options->ca_file ? http_check_ca_file(options->ca_file, err) : 0;
}
