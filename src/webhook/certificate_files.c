/* Polls, because that sees every way of replacing a file, kubelet's swap of symlinks included. */
#include "certificate_files.h"

#include "certificate_served.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/metrics.h>
#include <kubefpga/base/stop.h>
#include <kubefpga/base/text.h>

enum {
    POLL_INTERVAL_MS = 1000,
    MAX_FILE_BYTES = 1 << 20,
};

struct certificate_files {
    const char *cert_file;
    const char *key_file;
    char *served_chain;
    char *served_key;
    struct stop *stop;
    pthread_t thread;
};

static struct metric reload_errors = {
    .name = "kubefpga_certificate_reload_errors_total",
    .help = "Looks at the certificate files that found no valid pair.",
    .type = METRIC_COUNTER,
};

static int load(struct certificate_files *files, struct error *err)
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

static void *run(void *context)
{
    struct certificate_files *files = context;
    struct series *errors = metric_series(&reload_errors, NULL);
    struct error previous = { 0 };

    while (!stop_wait(files->stop, POLL_INTERVAL_MS)) {
        struct error err = { 0 };

        if (load(files, &err) < 0) {
            series_add(errors, 1);
            if (!text_equal(err.text, previous.text))
                log_warning("keeping the old certificate", LOG_ERROR(&err));
        }
        previous = err;
    }
    return NULL;
}

struct certificate_files *certificate_files_start(const char *cert_file, const char *key_file,
                                                  struct error *err)
{
    struct certificate_files *files = xcalloc(1, sizeof *files);

    files->cert_file = cert_file;
    files->key_file = key_file;
    if (load(files, err) < 0) {
        free(files);
        return NULL;
    }
    files->stop = stop_new();
    files->thread = xthread_start("certificates", run, files);
    return files;
}

void certificate_files_stop(struct certificate_files *files)
{
    if (!files)
        return;
    stop_trigger(files->stop);
    pthread_join(files->thread, NULL);
    stop_free(files->stop);
    free(files->served_chain);
    free(files->served_key);
    free(files);
}
