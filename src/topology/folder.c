#include "folder.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>

#include <unistd.h>

enum {
    MAX_ATTRIBUTE_BYTES = 65536,
};

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

struct folder folder_list(const char *directory, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", directory, name);
    struct folder folder = { 0 };

    folder.count = scandir(path, &folder.entries, is_visible, alphasort);
    if (folder.count < 0)
        folder.count = 0;
    return folder;
}

void folder_release(struct folder *folder)
{
    for (int i = 0; i < folder->count; i++)
        free(folder->entries[i]);
    free(folder->entries);
}

bool folder_has(const char *directory, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", directory, name);

    return access(path, F_OK) == 0;
}

char *folder_read(const char *directory, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", directory, name);
    AUTO_BUFFER struct buffer contents = { 0 };
    struct error ignored = { 0 };

    if (file_read(path, MAX_ATTRIBUTE_BYTES, &contents, &ignored) < 0)
        return xstrdup("");

    char *text = buffer_take(&contents);

    text_trim(text);
    return text;
}
