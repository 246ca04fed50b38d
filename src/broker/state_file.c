#include "state_file.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    FORMAT_VERSION = 1,
    MAX_SIZE = 4 << 20,
    LOCK_RETRY_MS = 100,
};

struct state_file {
    char *path;
    char *boot_id;
    int directory_fd; /* holds the lock */
    json_t *written;
    bool failing;
};

static int lock_directory(const char *directory, const struct stop *stop, struct error *err)
{
    AUTO_CLOSE int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return error_set_errno(err, "open %s", directory);
    for (bool first = true; flock(fd, LOCK_EX | LOCK_NB) < 0; first = false) {
        if (errno != EWOULDBLOCK)
            return error_set_errno(err, "lock %s", directory);
        if (first)
            log_info("waiting for the previous agent to exit", LOG_TEXT("directory", directory));
        if (stop_wait(stop, LOCK_RETRY_MS))
            return error_set(err, "another agent is using %s", directory);
    }
    return STEAL_FD(fd);
}

struct state_file *state_file_open(const char *directory, const struct stop *stop,
                                   struct error *err)
{
    AUTO_FREE char *boot_id = file_read_boot_id(err);

    if (!boot_id || file_make_directories(directory, 0700, err) < 0)
        return NULL;
    int fd = lock_directory(directory, stop, err);
    if (fd < 0)
        return NULL;

    struct state_file *file = xmalloc(sizeof *file);
    *file = (struct state_file){
        .path = xasprintf("%s/state.json", directory),
        .boot_id = STEAL(boot_id),
        .directory_fd = fd,
    };
    return file;
}

void state_file_close(struct state_file *file)
{
    if (!file)
        return;
    close(file->directory_fd);
    json_decref(file->written);
    free(file->boot_id);
    free(file->path);
    free(file);
}

static json_t *read_document(const struct state_file *file, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    json_error_t why;

    if (file_read(file->path, MAX_SIZE, &text, err) < 0)
        return NULL;
    json_auto_t *document = json_loadb(text.data, text.length, 0, &why);
    if (!document) {
        error_set(err, "%s:%d: %s", file->path, why.line, why.text);
        return NULL;
    }
    if (json_integer_value(JSON_AT(document, "version")) != FORMAT_VERSION) {
        error_set(err, "%s is not of format version %d", file->path, FORMAT_VERSION);
        return NULL;
    }
    return STEAL(document);
}

json_t *state_file_read(const struct state_file *file)
{
    struct error err = { 0 };
    json_auto_t *document = read_document(file, &err);

    if (!document && err.code != ENOENT)
        log_warning("starting without the last agent's state", LOG_ERROR(&err));
    if (!text_equal(JSON_TEXT_AT(document, "bootId"), file->boot_id))
        return json_object();
    return STEAL(document);
}

void state_file_write(struct state_file *file, json_t *state)
{
    struct error err = { 0 };

    if (json_equal(state, file->written))
        return;

    json_auto_t *document =
        json_pack("{s:i, s:s}", "version", FORMAT_VERSION, "bootId", file->boot_id);
    json_object_update(document, state);
    AUTO_FREE char *text = json_dumps(document, JSON_INDENT(1));
    json_decref(STEAL(file->written));
    bool failed = file_replace(file->path, text, strlen(text), 0600, &err) < 0;

    if (failed && !file->failing)
        log_error("cannot save the agent's state", LOG_ERROR(&err));
    file->failing = failed;
    /* The next agent does better with no state than with one that is out of date. */
    if (failed)
        unlink(file->path);
    else
        file->written = json_incref(state);
}
