/* Attributes, each named by a folder and a path below it. Failures return -1 with errno. */
#pragma once

#include <kubefpga/base/memory.h>

#include <glob.h>

struct attribute {
    char text[4096]; /* the kernel gives a page at most */
};

/* All of the text, up to any NUL and without white space around it; "" on failure. */
int sysfs_read_lines(const char *directory, const char *name, struct attribute *value);

/* The first line alone. */
int sysfs_read(const char *directory, const char *name, struct attribute *value);

/* Both take decimal or 0x numbers, and fail with EINVAL on other text. */
int sysfs_read_integer(const char *directory, const char *name, int64_t *number);
int sysfs_read_bits(const char *directory, const char *name, uint64_t *bits);

/* A number that counts from 0, such as a NUMA node's; -1 where there is none. */
int sysfs_read_index(const char *directory, const char *name);

/* Never creates the file. */
int sysfs_write(const char *directory, const char *name, const char *text);

bool sysfs_exists(const char *directory, const char *name);

/* The sorted paths that match a shell pattern below a folder. Hold them in an AUTO_GLOB. */
glob_t sysfs_glob(const char *directory, const char *pattern);
#define AUTO_GLOB __attribute__((cleanup(globfree)))

/* The folder that holds a path. The caller frees it. */
char *sysfs_parent(const char *path);

/* Whether an errno says that descriptors or memory ran out, and so nothing of the file. */
bool sysfs_is_shortage(int error_number);

/*
 * What cannot be read looks like what is not there. This gives the errno of a shortage that has
 * failed a read or a glob on this thread since the last call, or 0.
 */
int sysfs_take_shortage(void);
