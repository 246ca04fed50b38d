#include <kubefpga/base/sysfs.h>

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

static _Thread_local int shortage;

bool sysfs_is_shortage(int error_number)
{
    return error_number == EMFILE || error_number == ENFILE || error_number == ENOMEM;
}

/* Returns 0, which lets glob() go on. */
static int note_failure(const char *path, int error_number)
{
    (void)path;
    if (sysfs_is_shortage(error_number))
        shortage = error_number;
    return 0;
}

int sysfs_take_shortage(void)
{
    int taken = shortage;

    shortage = 0;
    return taken;
}

static int open_attribute(const char *directory, const char *name, int flags)
{
    AUTO_FREE char *path = xasprintf("%s/%s", directory, name);

    return open(path, flags | O_NONBLOCK | O_CLOEXEC);
}

int sysfs_read_lines(const char *directory, const char *name, struct attribute *value)
{
    AUTO_CLOSE int fd = open_attribute(directory, name, O_RDONLY);
    ssize_t length =
        fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, value->text, sizeof value->text - 1));

    if (length < 0) {
        note_failure(name, errno);
        value->text[0] = '\0';
        return -1;
    }
    value->text[length] = '\0';
    text_trim(value->text);
    return 0;
}

int sysfs_read(const char *directory, const char *name, struct attribute *value)
{
    if (sysfs_read_lines(directory, name, value) < 0)
        return -1;
    value->text[strcspn(value->text, "\r\n")] = '\0';
    return 0;
}

static int check_number(const char *text, const char *end)
{
    if (errno == 0 && end != text && *end == '\0')
        return 0;
    errno = EINVAL;
    return -1;
}

int sysfs_read_integer(const char *directory, const char *name, int64_t *number)
{
    struct attribute value;
    char *end = NULL;

    if (sysfs_read(directory, name, &value) < 0)
        return -1;
    errno = 0;
    *number = strtoll(value.text, &end, 0);
    return check_number(value.text, end);
}

int sysfs_read_index(const char *directory, const char *name)
{
    int64_t number = 0;

    if (sysfs_read_integer(directory, name, &number) < 0 || number < 0 || number > INT_MAX)
        return -1;
    return (int)number;
}

int sysfs_read_bits(const char *directory, const char *name, uint64_t *bits)
{
    struct attribute value;
    char *end = NULL;

    if (sysfs_read(directory, name, &value) < 0)
        return -1;
    errno = 0;
    *bits = strtoull(value.text, &end, 0);
    return check_number(value.text, end);
}

int sysfs_write(const char *directory, const char *name, const char *text)
{
    AUTO_CLOSE int fd = open_attribute(directory, name, O_WRONLY | O_TRUNC);

    return fd < 0 ? -1 : file_write_all(fd, text, strlen(text));
}

bool sysfs_exists(const char *directory, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", directory, name);

    return access(path, F_OK) == 0;
}

glob_t sysfs_glob(const char *directory, const char *pattern)
{
    AUTO_BUFFER struct buffer full = { 0 };
    glob_t matches = { 0 };

    for (const char *next = directory; *next; next++) {
        if (strchr("*?[\\", *next))
            buffer_append_text(&full, "\\");
        buffer_append(&full, next, 1);
    }
    buffer_printf(&full, "/%s", pattern);
    /* Whatever cannot be listed has no matches, which is how callers want it. */
    glob(full.data, 0, note_failure, &matches);
    return matches;
}

char *sysfs_parent(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? xstrndup(path, (size_t)(slash - path)) : xstrdup(".");
}
