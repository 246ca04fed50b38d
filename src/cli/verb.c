#include "verb.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

const char *verb_program_name(void)
{
    return program_invocation_short_name;
}

int verb_fail(const struct error *err)
{
    fprintf(stderr, "%s: %s\n", verb_program_name(), err->text);
    return EXIT_FAILED;
}

int verb_usage_error(const struct verb *verb, const char *format, ...)
{
    va_list args;

    fprintf(stderr, "%s %s: ", verb_program_name(), verb->name);
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fprintf(stderr, "\nRun '%s %s --help' for its usage.\n", verb_program_name(), verb->name);
    return EXIT_USAGE;
}
