#include <kubefpga/base/file.h>

#include <kubefpga/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int file_read_fd(int fd, const char *name, size_t max_size, struct buffer *out, struct error *err)
{
    char chunk[16384];
    size_t total = 0;

    for (;;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));

        if (got < 0)
            return error_set_errno(err, "read %s", name);
        total += (size_t)got;
        if (total > max_size)
            return error_set_code(err, EFBIG, "%s is larger than %zu bytes", name, max_size);
        buffer_append(out, chunk, (size_t)got);
        if (got == 0)
            return 0;
    }
}

int file_read(const char *path, size_t max_size, struct buffer *out, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return error_set_errno(err, "open %s", path);
    return file_read_fd(fd, path, max_size, out, err);
}

const char *file_input_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

int file_read_input(const char *path, size_t max_size, struct buffer *out, struct error *err)
{
    if (strcmp(path, "-") == 0)
        return file_read_fd(STDIN_FILENO, file_input_name(path), max_size, out, err);
    return file_read(path, max_size, out, err);
}

char *file_read_boot_id(struct error *err)
{
    AUTO_BUFFER struct buffer line = { 0 };

    if (file_read("/proc/sys/kernel/random/boot_id", 64, &line, err) < 0)
        return NULL;

    char *boot_id = buffer_take(&line);

    text_trim(boot_id);
    return boot_id;
}

int file_write_all(int fd, const void *bytes, size_t length)
{
    const char *next = bytes;

    while (length > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, next, length));

        if (written < 0)
            return -1;
        next += written;
        length -= (size_t)written;
    }
    return 0;
}

int file_replace(const char *path, const void *bytes, size_t length, mode_t mode, struct error *err)
{
    AUTO_FREE char *temporary = xasprintf("%s.tmp-XXXXXX", path);
    AUTO_CLOSE int fd = mkostemp(temporary, O_CLOEXEC);

    if (fd < 0)
        return error_set_errno(err, "write %s", path);
    if (fchmod(fd, mode) < 0 || file_write_all(fd, bytes, length) < 0 || fsync(fd) < 0 ||
        rename(temporary, path) < 0) {
        error_set_errno(err, "write %s", path);
        unlink(temporary);
        return -1;
    }
    return 0;
}

int file_make_directories(const char *path, mode_t mode, struct error *err)
{
    AUTO_FREE char *prefix = xasprintf("%s/", path);

    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(prefix, mode) < 0 && errno != EEXIST)
            return error_set_errno(err, "create directory %s", prefix);
        *slash = '/';
    }
    return 0;
}
