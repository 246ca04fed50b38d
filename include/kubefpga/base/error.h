/* Errors gain context on their way up and are logged once, at the top. Failing never allocates. */
#pragma once

#include <kubefpga/base/memory.h>

/* Declare as `struct error err = { 0 }`. */
struct error {
    /* For callers that branch: an errno, an HTTP status or a module's own enum. Else 0. */
    int code;
    char text[1024];
};

/* All four return -1, so that a function can fail with `return error_set(err, ...)`. */

/* Replaces the text and clears the code. */
PRINTF_LIKE(2, 3) int error_set(struct error *err, const char *format, ...);

PRINTF_LIKE(3, 4) int error_set_code(struct error *err, int code, const char *format, ...);

/* Sets "<text>: <strerror(errno)>", with errno as the code. */
PRINTF_LIKE(2, 3) int error_set_errno(struct error *err, const char *format, ...);

/* Prepends "<context>: " and keeps the code. */
PRINTF_LIKE(2, 3) int error_wrap(struct error *err, const char *format, ...);
