#include "receipts.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define FOLDER ".downloads"
#define RECEIPT_SUFFIX ".json"

enum {
    DIRECTORY_MODE = 0755,
    FILE_MODE = 0644,
};

/* Keeps one function from removing the empty folder that another has just made. */
static pthread_mutex_t folder_lock = PTHREAD_MUTEX_INITIALIZER;

static char *folder_path(const struct slot *slot)
{
    return xasprintf("%s/%s/" FOLDER, slot->store, slot->interface_id);
}

static char *receipt_path(const struct slot *slot)
{
    return xasprintf("%s/%s/" FOLDER "/%s" RECEIPT_SUFFIX, slot->store, slot->interface_id,
                     slot->store_id);
}

/* Removes a file of the folder, and the folder with its last file. */
static void remove_from_folder(const char *path)
{
    AUTO_FREE char *folder = xstrndup(path, (size_t)(strrchr(path, '/') - path));

    LOCK_SCOPE(&folder_lock);
    unlink(path);
    rmdir(folder);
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

bool receipt_exists(const struct slot *slot)
{
    AUTO_FREE char *path = receipt_path(slot);

    return access(path, F_OK) == 0;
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

int partial_create(const struct slot *slot, struct partial *partial, struct error *err)
{
    AUTO_FREE char *folder = folder_path(slot);
    AUTO_FREE char *path = xasprintf("%s/%s.part-XXXXXX", folder, slot->store_id);

    LOCK_SCOPE(&folder_lock);
    if (file_make_directories(folder, DIRECTORY_MODE, err) < 0)
        return -1;
    partial->fd = mkostemp(path, O_CLOEXEC);
    if (partial->fd < 0)
        return error_set_errno(err, "create a file in %s", folder);
    partial->path = STEAL(path);
    /* The lock tells another agent on the same store that it is not abandoned. */
    flock(partial->fd, LOCK_EX | LOCK_NB);
    return 0;
}

/* Of the slot's file in each format but `spared`, which may be NULL. Returns how many, or -1. */
static int remove_own_files(const struct slot *slot, const char *spared, struct error *err)
{
    static const enum bitstream_format formats[] = { BITSTREAM_GBS, BITSTREAM_AOCX };
    int removed = 0;

    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        AUTO_FREE char *path =
            store_path_for(slot->store, slot->interface_id, slot->store_id, formats[i]);

        if (text_equal(path, spared) || !receipt_covers(slot, path))
            continue;
        if (unlink(path) < 0)
            return error_set_errno(err, "remove %s", path);
        removed++;
    }
    return removed;
}

int partial_commit(const struct slot *slot, struct partial *partial, const char *path,
                   struct error *err)
{
    struct stat status;

    if (fchmod(partial->fd, FILE_MODE) < 0 || fsync(partial->fd) < 0 ||
        fstat(partial->fd, &status) < 0)
        return error_set_errno(err, "write %s", path);
    /* An older build in the other format could hide this one. */
    if (remove_own_files(slot, path, err) < 0)
        return -1;

    json_auto_t *old_file = describe_if_ours(slot, path);
    if (write_receipt(slot, &status, old_file, err) < 0)
        return -1;
    /* Unlike rename(), link() fails where someone has put a file meanwhile. */
    if ((receipt_covers(slot, path) ? rename : link)(partial->path, path) < 0)
        return error_set_errno(err, "write %s", path);
    unlink(partial->path);
    free(STEAL(partial->path));
    return 0;
}

void partial_release(struct partial *partial)
{
    if (partial->path)
        remove_from_folder(partial->path);
    if (partial->fd >= 0)
        close(partial->fd);
    free(partial->path);
}

int receipt_revoke(const struct slot *slot, struct error *err)
{
    AUTO_FREE char *path = receipt_path(slot);
    int removed = remove_own_files(slot, NULL, err);

    if (removed >= 0)
        remove_from_folder(path);
    return removed;
}

static void remove_if_abandoned(const char *folder, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);

    if (fd >= 0 && (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK))
        remove_from_folder(path);
}

static void recover_interface(struct slot slot, void (*visit)(const struct slot *, void *),
                              void *context)
{
    AUTO_FREE char *folder = folder_path(&slot);
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        AUTO_FREE char *stem = xstrndup(entry->d_name, strcspn(entry->d_name, "."));
        const char *suffix = entry->d_name + strlen(stem);

        slot.store_id = stem;
        if (text_equal(suffix, RECEIPT_SUFFIX))
            visit(&slot, context);
        else if (text_starts_with(suffix, ".part-") ||
                 text_starts_with(suffix, RECEIPT_SUFFIX ".tmp-"))
            remove_if_abandoned(folder, entry->d_name);
    }
}

void receipts_recover(const char *store, void (*visit)(const struct slot *, void *), void *context)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(store, &entries, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];

        if (entry->d_name[0] != '.')
            recover_interface((struct slot){ store, entry->d_name, NULL }, visit, context);
    }
}
