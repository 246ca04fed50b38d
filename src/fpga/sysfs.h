/* Attributes, each named by a folder and a path below it. Failures return -1 with errno. */
#pragma once

#include <kubefpga/base/memory.h>

#include <glob.h>

struct attribute {
    char text[256];
};

/* All of the text, up to any NUL and without white space around it. */
int sysfs_read_lines(const char *directory, const char *name, struct attribute *value);

/* The first line alone. */
int sysfs_read(const char *directory, const char *name, struct attribute *value);

/* Both take decimal or 0x numbers, and fail with EINVAL on other text. */
int sysfs_read_integer(const char *directory, const char *name, int64_t *number);
int sysfs_read_bits(const char *directory, const char *name, uint64_t *bits);

/* Never creates the file. */
int sysfs_write(const char *directory, const char *name, const char *text);

bool sysfs_exists(const char *directory, const char *name);

/* The sorted paths that match a shell pattern below a folder. Hold them in an AUTO_GLOB. */
glob_t sysfs_glob(const char *directory, const char *pattern);
#define AUTO_GLOB __attribute__((cleanup(globfree)))

/* The folder that holds a path. The caller frees it. */
char *sysfs_parent(const char *path);
