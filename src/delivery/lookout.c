#include "lookout.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

/* FNV-1a of the file's identity, or of why it has none. Sums of these stand for several files. */
static uint64_t stamp_of(int folder_fd, const char *path)
{
    struct bitstream_identity identity = { 0 };
    struct stat status;
    uint64_t stamp = 0xcbf29ce484222325;

    if (fstatat(folder_fd, path, &status, 0) == 0)
        identity = bitstream_identity_of(&status);
    else
        identity.size = -errno;
    for (size_t i = 0; i < sizeof identity; i++)
        stamp = (stamp ^ ((const uint8_t *)&identity)[i]) * 0x100000001b3;
    return stamp;
}

static uint64_t stamp_of_files(const char *path, size_t *count)
{
    DIR *folder = opendir(path);
    uint64_t stamp = 0;

    if (!folder)
        return 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] == '.')
            continue;
        stamp += stamp_of(dirfd(folder), entry->d_name);
        ++*count;
    }
    closedir(folder);
    return stamp;
}

bool lookout_sees_change(struct lookout *lookout, const struct slot *interface,
                         const char *public_keys, int64_t now_ms)
{
    AUTO_FREE char *placed = xasprintf("%s/%s", interface->store, interface->interface_id);
    AUTO_FREE char *kept = slot_kept_path(interface, "");
    uint64_t folders_stamp = stamp_of(AT_FDCWD, placed) + stamp_of(AT_FDCWD, kept) +
                             (public_keys ? stamp_of(AT_FDCWD, public_keys) : 0);
    bool has_changed =
        folders_stamp != lookout->folders_stamp || now_ms >= lookout->trusted_until_ms;

    if (!has_changed && lookout->looks_until_files > 0) {
        lookout->looks_until_files--;
        return false;
    }

    size_t count = 0;
    uint64_t files_stamp = stamp_of_files(placed, &count) + stamp_of_files(kept, &count);

    has_changed |= files_stamp != lookout->files_stamp;
    lookout->folders_stamp = folders_stamp;
    lookout->files_stamp = files_stamp;
    lookout->looks_until_files = count / LOOKOUT_FILES_A_LOOK;
    if (has_changed)
        lookout->trusted_until_ms = now_ms + LOOKOUT_TRUST_MS;
    return has_changed;
}
