#include <kubefpga/bitstream/store.h>

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum {
    DIRECTORY_MODE = 0755,
    FILE_MODE = 0644,
};

char *store_path_for(const char *store, const char *interface_id, const char *store_id,
                     enum bitstream_format format)
{
    return xasprintf("%s%s%s/%s.%s", store, text_ends_with(store, "/") ? "" : "/", interface_id,
                     store_id, bitstream_format_name(format));
}

char *store_path(const char *store, const struct bitstream *bitstream)
{
    return store_path_for(store, bitstream->interface_id, bitstream->store_id, bitstream->format);
}

char *store_likely_path(const char *store, const char *interface_id, const char *store_id)
{
    enum bitstream_format format = BITSTREAM_GBS;

    if (strlen(interface_id) == BITSTREAM_TIMESTAMP_DIGITS)
        format = BITSTREAM_XCLBIN;
    else if (strlen(store_id) >= BITSTREAM_ID_SIZE)
        format = BITSTREAM_AOCX;
    return store_path_for(store, interface_id, store_id, format);
}

static int find_format(const char *store, enum bitstream_format format, struct store_entry *entry,
                       struct error *err)
{
    AUTO_FREE char *path = store_path_for(store, entry->interface_id, entry->store_id, format);
    struct stat status;

    if (stat(path, &status) < 0)
        return error_set_errno(err, "look for %s", path);
    TEXT_COPY(entry->path, path);
    entry->identity = bitstream_identity_of(&status);
    return 0;
}

int store_find(const char *store, const char *interface_id, const char *store_id,
               struct store_entry *entry, struct error *err)
{
    /* The IDs become a path, so nothing but hex digits may pass. */
    if (bitstream_interface_id_parse(interface_id, entry->interface_id, err) < 0)
        return error_wrap(err, "interface ID");
    if (bitstream_store_id_parse(store_id, entry->store_id, err) < 0)
        return error_wrap(err, "AFU ID");

    for (enum bitstream_format format = 0; format < BITSTREAM_FORMAT_COUNT; format++) {
        if (find_format(store, format, entry, err) == 0)
            return 0;
        if (err->code != ENOENT)
            return -1;
    }

    AUTO_FREE char *path = store_likely_path(store, entry->interface_id, entry->store_id);

    /* The IDs do not tell a GBS from an xclbin. */
    return error_set_code(err, ENOENT,
                          "the bitstream %s%s is missing; put it there, for example "
                          "with kubefpga bitstream install",
                          path, text_ends_with(path, ".gbs") ? " (.xclbin for an Alveo)" : "");
}

int store_list(const char *store, const char *interface_id, struct map *ids, struct error *err)
{
    AUTO_FREE char *directory = xasprintf("%s/%s", store, interface_id);
    AUTO_FREE struct dirent **files = NULL;
    int count = scandir(directory, &files, NULL, alphasort);

    if (count < 0)
        return errno == ENOENT ? 0 : error_set_errno(err, "list %s", directory);
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *file = files[i];
        AUTO_FREE char *stem = xstrndup(file->d_name, strcspn(file->d_name, "."));
        struct store_entry entry;
        struct error no_such_file = { 0 };

        if (store_find(store, interface_id, stem, &entry, &no_such_file) == 0)
            map_put(ids, entry.store_id, ids);
    }
    return 0;
}

struct bitstream *store_open(const struct store_entry *entry, struct error *err)
{
    AUTO(bitstream_close) struct bitstream *bitstream = bitstream_open(entry->path, err);

    if (!bitstream)
        return NULL;
    if (!text_equal(bitstream->interface_id, entry->interface_id) ||
        !text_equal(bitstream->store_id, entry->store_id)) {
        error_set(err,
                  "%s: its contents disagree with its name: it holds %s %s for interface %s. "
                  "Replace it; kubefpga bitstream install gives a file its right name",
                  entry->path, bitstream->format == BITSTREAM_AOCX ? "the AOCX" : "AFU",
                  bitstream->store_id, bitstream->interface_id);
        return NULL;
    }
    return STEAL(bitstream);
}

static bool holds_same_bytes(const char *path, const struct bitstream *bitstream)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    uint8_t chunk[32768];
    size_t compared = 0;
    ssize_t got;

    if (fd < 0)
        return false;
    while ((got = read(fd, chunk, sizeof chunk)) > 0) {
        if ((size_t)got > bitstream->file_size - compared ||
            memcmp(chunk, bitstream->file + compared, (size_t)got) != 0)
            return false;
        compared += (size_t)got;
    }
    return got == 0 && compared == bitstream->file_size;
}

int store_plan_install(const char *store, const struct bitstream *bitstream, bool replace,
                       struct error *err)
{
    AUTO_FREE char *path = store_path(store, bitstream);
    struct stat status;

    if (bitstream_check_loadable(bitstream, err) < 0)
        return -1;
    if (lstat(path, &status) < 0)
        return errno == ENOENT ? STORE_WRITTEN : error_set_errno(err, "look for %s", path);
    /* Replacing even the same bytes makes a file that an agent downloaded the user's own. */
    if (!replace && holds_same_bytes(path, bitstream))
        return STORE_UNCHANGED;
    if (!replace)
        return error_set_code(err, EEXIST, "%s exists with other contents", path);
    return STORE_WRITTEN;
}

/* As file_replace(), but link() fails where another installer was faster. */
static int create_whole(const char *path, const struct bitstream *bitstream, struct error *err)
{
    AUTO_FREE char *temporary = xasprintf("%s.tmp-XXXXXX", path);
    AUTO_CLOSE int fd = mkostemp(temporary, O_CLOEXEC);
    int result = 0;

    if (fd < 0)
        return error_set_errno(err, "write %s", path);
    if (fchmod(fd, FILE_MODE) < 0 ||
        file_write_all(fd, bitstream->file, bitstream->file_size) < 0 || fsync(fd) < 0 ||
        link(temporary, path) < 0)
        result = error_set_errno(err, "write %s", path);
    unlink(temporary);
    return result;
}

int store_install(const char *store, const struct bitstream *bitstream, bool replace,
                  struct error *err)
{
    AUTO_FREE char *directory = xasprintf("%s/%s", store, bitstream->interface_id);
    AUTO_FREE char *path = store_path(store, bitstream);
    int plan = store_plan_install(store, bitstream, replace, err);

    if (plan != STORE_WRITTEN)
        return plan;
    if (file_make_directories(directory, DIRECTORY_MODE, err) < 0)
        return -1;

    int result = replace ? file_replace(path, bitstream->file, bitstream->file_size, FILE_MODE, err)
                         : create_whole(path, bitstream, err);

    if (result == 0)
        return STORE_WRITTEN;
    return err->code == EEXIST && holds_same_bytes(path, bitstream) ? STORE_UNCHANGED : -1;
}
