#include "lookout.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

/* A hash of the file's identity, or why it has none. A sum of these stands for several files. */
static uint64_t stamp_of(int folder_fd, const char *path)
{
    struct stat status;
    uint64_t stamp = 0;

    if (fstatat(folder_fd, path, &status, 0) < 0)
        return (uint64_t)errno;

    const struct bitstream_identity identity = bitstream_identity_of(&status);
    const uint64_t parts[] = { identity.device, identity.inode, (uint64_t)identity.size,
                               (uint64_t)identity.modified_ns, (uint64_t)identity.changed_ns };

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        stamp = (stamp ^ parts[i]) * 0x9e3779b97f4a7c15;
        stamp ^= stamp >> 32;
    }
    return stamp;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static uint64_t stamp_of_files(const char *path, size_t *total)
{
    AUTO_CLOSE int folder_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE struct dirent **entries = NULL;
    int count = folder_fd < 0 ? 0 : scandirat(folder_fd, ".", &entries, is_visible, NULL);
    uint64_t stamp = 0;

    for (int i = 0; i < count; i++) {
        stamp += stamp_of(folder_fd, entries[i]->d_name);
        free(entries[i]);
        ++*total;
    }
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
