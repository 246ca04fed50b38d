/* Leads every open() of a process to the including shim's open_any(). */
#pragma once

#include <fcntl.h>
#include <stdarg.h>

static int open_any(const char *path, int flags, mode_t mode);

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
int open(const char *path, int flags, ...)
{
    va_list arguments;

    va_start(arguments, flags);
    mode_t mode =
        flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return open_any(path, flags, mode);
}

/* What _FORTIFY_SOURCE turns some calls of open() into. */
int checked_open(const char *path, int flags) __asm__("__open_2");

int checked_open(const char *path, int flags)
{
    return open_any(path, flags, 0);
}
