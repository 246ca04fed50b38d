#include "receipts.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define FOLDER ".downloads"
#define RECEIPT_SUFFIX ".json"

enum {
    DIRECTORY_MODE = 0755,
    FILE_MODE = 0644,
};

static char *folder_path(const struct slot *slot)
{
    return xasprintf("%s/%s/" FOLDER, slot->store, slot->interface_id);
}

char *slot_kept_path(const struct slot *slot, const char *sha256)
{
    return xasprintf("%s/%s/" FOLDER "/%s", slot->store, slot->interface_id, sha256);
}

static char *receipt_path(const struct slot *slot)
{
    return xasprintf("%s/%s/" FOLDER "/%s" RECEIPT_SUFFIX, slot->store, slot->interface_id,
                     slot->store_id);
}

int slot_make_folder(const struct slot *slot, struct error *err)
{
    AUTO_FREE char *folder = folder_path(slot);

    return file_make_directories(folder, DIRECTORY_MODE, err);
}

/* These survive a rename and a reboot, as the device number and the change time do not. */
static json_t *describe_file(const struct stat *status)
{
    struct bitstream_identity identity = bitstream_identity_of(status);

    return json_pack("{s:I, s:I, s:I}", "inode", (json_int_t)identity.inode, "size",
                     (json_int_t)identity.size, "modifiedNs", (json_int_t)identity.modified_ns);
}

/* The file's description if the receipt has it, else NULL. The caller owns it. */
static json_t *describe_if_ours(const struct slot *slot, const char *path)
{
    AUTO_FREE char *receipt_name = receipt_path(slot);
    json_auto_t *receipt = json_load_file(receipt_name, 0, NULL);
    const json_t *files = JSON_AT(receipt, "files");
    struct stat status;

    if (lstat(path, &status) < 0)
        return NULL;

    json_auto_t *description = describe_file(&status);
    for (size_t i = 0; i < json_array_size(files); i++) {
        if (json_equal(json_array_get(files, i), description))
            return STEAL(description);
    }
    return NULL;
}

bool receipt_covers(const struct slot *slot, const char *path)
{
    json_auto_t *description = describe_if_ours(slot, path);

    return description != NULL;
}

/* It names the old file beside the new, since a crash may leave either one in place. */
static int write_receipt(const struct slot *slot, const struct stat *new_file, json_t *old_file,
                         struct error *err)
{
    AUTO_FREE char *path = receipt_path(slot);
    AUTO_FREE char *folder = folder_path(slot);
    json_auto_t *receipt = json_pack("{s:[o, O*]}", "files", describe_file(new_file), old_file);
    AUTO_FREE char *text = json_dumps(receipt, 0);

    if (file_replace(path, text, strlen(text), FILE_MODE, err) < 0)
        return -1;

    AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || fsync(fd) < 0 ? error_set_errno(err, "write %s", path) : 0;
}

/* Of the slot's file in each format but `spared`, which may be NULL. Returns how many, or -1. */
static int remove_own_files(const struct slot *slot, const char *spared, struct error *err)
{
    int removed = 0;

    for (enum bitstream_format format = 0; format < BITSTREAM_FORMAT_COUNT; format++) {
        AUTO_FREE char *path =
            store_path_for(slot->store, slot->interface_id, slot->store_id, format);

        if (text_equal(path, spared) || !receipt_covers(slot, path))
            continue;
        if (unlink(path) < 0)
            return error_set_errno(err, "remove %s", path);
        removed++;
    }
    return removed;
}

static bool is_taken_by_another(const struct slot *slot)
{
    for (enum bitstream_format format = 0; format < BITSTREAM_FORMAT_COUNT; format++) {
        AUTO_FREE char *path =
            store_path_for(slot->store, slot->interface_id, slot->store_id, format);
        struct stat status;

        if (lstat(path, &status) == 0 && !receipt_covers(slot, path))
            return true;
    }
    return false;
}

static int replace_by_link(const struct slot *slot, const char *kept, const char *path)
{
    AUTO_FREE char *folder = folder_path(slot);
    AUTO_FREE char *temporary = xasprintf("%s/%s.link", folder, slot->store_id);

    unlink(temporary);
    return link(kept, temporary) < 0 ? -1 : rename(temporary, path);
}

int receipt_publish(const struct slot *slot, const char *kept, enum bitstream_format format,
                    struct error *err)
{
    AUTO_FREE char *path = store_path_for(slot->store, slot->interface_id, slot->store_id, format);
    struct stat file;
    struct stat present;

    if (stat(kept, &file) < 0)
        return errno == ENOENT ? 0 : error_set_errno(err, "look for %s", kept);
    if ((lstat(path, &present) == 0 && present.st_ino == file.st_ino) || is_taken_by_another(slot))
        return 0;
    /* An older build in another format could hide this one. */
    if (remove_own_files(slot, path, err) < 0)
        return -1;

    json_auto_t *old_file = describe_if_ours(slot, path);
    if (write_receipt(slot, &file, old_file, err) < 0)
        return -1;
    /* Unlike rename(), link() fails where someone has put a file meanwhile. */
    if ((receipt_covers(slot, path) ? replace_by_link(slot, kept, path) : link(kept, path)) < 0 &&
        errno != EEXIST)
        return error_set_errno(err, "write %s", path);
    return 0;
}

int receipt_revoke(const struct slot *slot, struct error *err)
{
    AUTO_FREE char *path = receipt_path(slot);
    int removed = remove_own_files(slot, NULL, err);

    if (removed >= 0)
        unlink(path);
    return removed;
}

/* The names in a folder, which the caller owns; none where it cannot be read. */
static json_t *names_in(const char *folder)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    json_t *names = json_array();

    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            json_array_append_new(names, json_string(entries[i]->d_name));
        free(entries[i]);
    }
    return names;
}

void folder_read(const struct slot *interface, struct folder_index *index)
{
    AUTO_FREE char *folder = folder_path(interface);
    json_auto_t *names = names_in(folder);

    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        size_t length = strspn(name, "0123456789abcdef");
        const char *suffix = name + length;
        AUTO_FREE char *stem = xstrndup(name, length);
        AUTO_FREE char *path = xasprintf("%s/%s", folder, name);

        if (length == BITSTREAM_DIGEST_SIZE - 1 && (suffix[0] == '\0' || suffix[0] == '.'))
            map_put(&index->digests, stem, index);
        else if (length > 0 && text_equal(suffix, RECEIPT_SUFFIX))
            map_put(&index->receipts, stem, index);
        else if (text_equal(suffix, ".link") || text_starts_with(suffix, ".part-") ||
                 text_starts_with(suffix, RECEIPT_SUFFIX ".tmp-"))
            unlink(path);
    }
}

void folder_index_release(struct folder_index *index)
{
    map_clear(&index->digests, NULL);
    map_clear(&index->receipts, NULL);
}

int folder_drop(const struct slot *interface, const char *sha256, struct error *err)
{
    AUTO_FREE char *folder = folder_path(interface);
    json_auto_t *names = names_in(folder);

    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        AUTO_FREE char *path = xasprintf("%s/%s", folder, name);

        if (text_starts_with(name, sha256) && unlink(path) < 0 && errno != ENOENT)
            return error_set_errno(err, "remove %s", path);
    }
    return 0;
}

void folder_remove_if_empty(const struct slot *interface)
{
    AUTO_FREE char *folder = folder_path(interface);

    rmdir(folder);
}

void folders_each(const char *store, void (*visit)(const char *, void *), void *context)
{
    json_auto_t *names = names_in(store);

    for (size_t i = 0; i < json_array_size(names); i++) {
        const struct slot slot = { store, json_string_value(json_array_get(names, i)), NULL };
        AUTO_FREE char *folder = folder_path(&slot);

        if (access(folder, F_OK) == 0)
            visit(slot.interface_id, context);
    }
}
