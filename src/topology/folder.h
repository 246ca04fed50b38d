/* Reading sysfs, where anything may be missing. */
#pragma once

#include <kubefpga/base/memory.h>

#include <dirent.h>

struct folder {
    struct dirent **entries;
    int count;
};

/* The entries of directory/name in order, without hidden ones. Empty where it cannot be listed. */
struct folder folder_list(const char *directory, const char *name);
void folder_release(struct folder *folder);
#define AUTO_FOLDER __attribute__((cleanup(folder_release)))

bool folder_has(const char *directory, const char *name);

/* A file's text without white space around it, or "". The caller frees it. */
char *folder_read(const char *directory, const char *name);
