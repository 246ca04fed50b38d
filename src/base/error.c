#include <kubefpga/base/error.h>

#include <kubefpga/base/text.h>

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

PRINTF_LIKE(4, 0)
static void compose(struct error *err, int code, const char *cause, const char *format,
                    va_list args)
{
    /* The arguments may point into err->text, so the new text is built apart from it. */
    char whole[2 * sizeof err->text];

    vsnprintf(whole, sizeof whole, format, args);
    if (cause[0]) {
        size_t used = strlen(whole);

        snprintf(whole + used, sizeof whole - used, ": %s", cause);
    }
    TEXT_COPY(err->text, whole);
    err->code = code;
}

int error_set(struct error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    compose(err, 0, "", format, args);
    va_end(args);
    return -1;
}

int error_set_code(struct error *err, int code, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    compose(err, code, "", format, args);
    va_end(args);
    return -1;
}

int error_set_errno(struct error *err, const char *format, ...)
{
    int code = errno;
    char description[128];
    va_list args;

    va_start(args, format);
    compose(err, code, strerror_r(code, description, sizeof description), format, args);
    va_end(args);
    return -1;
}

int error_wrap(struct error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    compose(err, err->code, err->text, format, args);
    va_end(args);
    return -1;
}
