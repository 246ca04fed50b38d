/*
 * The servers that the webhook is measured against, on the same libmicrohttpd, threads and TLS.
 *
 *     floor    reads the body, drops it, and answers with the text of a file
 *     jansson  parses the whole body, and then does what the webhook does
 */
#include "webhook/review.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/listener.h>
#include <kubefpga/base/stop.h>
#include <kubefpga/base/text.h>
#include <kubefpga/mapping/files.h>
#include <kubefpga/webhook/server.h>

#include <microhttpd.h>
#include <stdio.h>

enum {
    MAX_FILE_SIZE = 1 << 20
};

static enum MHD_Result respond(struct MHD_Connection *connection, const struct buffer *text)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(text->length, text->data, MHD_RESPMEM_MUST_COPY);

    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "application/json");
    enum MHD_Result result = MHD_queue_response(connection, MHD_HTTP_OK, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result serve_floor(void *answer, struct MHD_Connection *connection,
                                   const char *path, const char *method, const char *version,
                                   const char *upload, size_t *upload_size, void **state)
{
    (void)path, (void)method, (void)version, (void)upload;
    if (*state && *upload_size == 0)
        return respond(connection, answer);
    *state = connection;
    *upload_size = 0;
    return MHD_YES;
}

static struct patch_options options = { .warm_placement = true };

static enum MHD_Result admit(struct catalog *catalog, struct MHD_Connection *connection,
                             const struct buffer *body)
{
    json_auto_t *root = json_loadb(buffer_text(body), body->length, JSON_ALLOW_NUL, NULL);
    struct review review = { 0 };
    AUTO_PATCH struct patch patch = { 0 };
    AUTO_BUFFER struct buffer answer = { 0 };
    struct error err = { 0 };

    if (review_from_json(root, &review, &err) < 0 || review.topic != REVIEW_NEW_POD)
        return MHD_NO;

    AUTO(catalog_view_release) struct catalog_view *view = catalog_view(catalog, review.namespace);
    if (patch_pod(review.object, view, &options, &patch, &err) < 0)
        return MHD_NO;
    review_write_allowed(&review, &patch, &answer);
    return respond(connection, &answer);
}

static enum MHD_Result serve_jansson(void *catalog, struct MHD_Connection *connection,
                                     const char *path, const char *method, const char *version,
                                     const char *upload, size_t *upload_size, void **state)
{
    (void)path, (void)method, (void)version;
    if (!*state) {
        *state = xcalloc(1, sizeof(struct buffer));
        return MHD_YES;
    }
    if (*upload_size > 0) {
        buffer_append(*state, upload, *upload_size);
        *upload_size = 0;
        return MHD_YES;
    }

    AUTO_FREE struct buffer *body = STEAL(*state);
    enum MHD_Result result = admit(catalog, connection, body);
    buffer_release(body);
    return result;
}

static int serve(MHD_AccessHandlerCallback handler, void *context, char **argv, struct error *err)
{
    const char *address = argv[2], *cert_file = argv[3], *key_file = argv[4];
    const struct stop *stop = stop_on_signals();
    AUTO_BUFFER struct buffer cert = { 0 };
    AUTO_BUFFER struct buffer key = { 0 };

    if (file_read(cert_file, MAX_FILE_SIZE, &cert, err) < 0 ||
        file_read(key_file, MAX_FILE_SIZE, &key, err) < 0)
        return -1;

    int listener = listener_open(address, err);
    if (listener < 0)
        return -1;

    /* clang-format off */
    struct MHD_Daemon *daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_TLS | MHD_USE_ITC, 0, NULL, NULL, handler, context,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_THREAD_POOL_SIZE, webhook_server_threads(),
        MHD_OPTION_HTTPS_PRIORITIES, WEBHOOK_TLS_PRIORITIES,
        MHD_OPTION_HTTPS_MEM_CERT, cert.data,
        MHD_OPTION_HTTPS_MEM_KEY, key.data,
        MHD_OPTION_END);
    /* clang-format on */
    if (!daemon)
        return error_set(err, "cannot start the server");
    stop_wait(stop, -1);
    MHD_stop_daemon(daemon);
    return 0;
}

static int run_floor(char **argv, struct error *err)
{
    AUTO_BUFFER struct buffer answer = { 0 };

    if (file_read(argv[5], MAX_FILE_SIZE, &answer, err) < 0)
        return -1;
    return serve(serve_floor, &answer, argv, err);
}

static int run_jansson(char **argv, struct error *err)
{
    AUTO(catalog_free) struct catalog *catalog = catalog_new();
    AUTO(tuning_catalog_free) struct tuning_catalog *tunings = tuning_catalog_new();

    options.tunings = tunings;
    if (mapping_files_load(argv[5], "default", catalog, tunings, err) < 0)
        return -1;
    return serve(serve_jansson, catalog, argv, err);
}

int main(int argc, char **argv)
{
    struct error err = { 0 };

    if (argc != 6 || (!text_equal(argv[1], "floor") && !text_equal(argv[1], "jansson"))) {
        fputs("usage: baseline floor ADDR:PORT CERT KEY ANSWER\n"
              "       baseline jansson ADDR:PORT CERT KEY MAPPINGS\n",
              stderr);
        return 2;
    }
    if ((text_equal(argv[1], "floor") ? run_floor(argv, &err) : run_jansson(argv, &err)) < 0) {
        fprintf(stderr, "baseline: %s\n", err.text);
        return 1;
    }
    return 0;
}
