/* Whole-file reads and writes. An error's code is its errno, and its text names the path. */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/base/error.h>

#include <sys/types.h>

/* Appends the contents to `out`. More than max_size bytes fail with EFBIG. */
int file_read(const char *path, size_t max_size, struct buffer *out, struct error *err);
int file_read_fd(int fd, const char *name, size_t max_size, struct buffer *out, struct error *err);

/* For a path that a user typed, where "-" is standard input. The name is for messages. */
int file_read_input(const char *path, size_t max_size, struct buffer *out, struct error *err);
const char *file_input_name(const char *path);

/* What differs at each boot of the machine. The caller frees it. NULL on failure. */
char *file_read_boot_id(struct error *err);

/* Writes all of it, through short writes and signals. -1 with errno on failure. */
int file_write_all(int fd, const void *bytes, size_t length);

/* Readers see the old contents or the new, never a part, even after a crash. */
int file_replace(const char *path, const void *bytes, size_t length, mode_t mode,
                 struct error *err);

/* As mkdir -p. */
int file_make_directories(const char *path, mode_t mode, struct error *err);
