#include "verb.h"

#include <kubefpga/base/text.h>

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

const char *verb_program_name(void)
{
    bool is_plugin = text_equal(program_invocation_short_name, "kubectl-fpga");

    return is_plugin ? "kubectl fpga" : program_invocation_short_name;
}

struct verb_command verb_command(const struct verb *verb)
{
    struct verb_command command = { 0 };

    if (text_equal(verb_program_name(), verb->name))
        TEXT_COPY(command.text, verb->name);
    else
        snprintf(command.text, sizeof command.text, "%s %s", verb_program_name(), verb->name);
    return command;
}

int verb_fail(const struct error *err)
{
    fprintf(stderr, "%s: %s\n", verb_program_name(), err->text);
    return EXIT_FAILED;
}

int verb_usage_error(const struct verb *verb, const char *format, ...)
{
    va_list args;

    fprintf(stderr, "%s: ", verb_command(verb).text);
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fprintf(stderr, "\nRun '%s --help' for its usage.\n", verb_command(verb).text);
    return EXIT_USAGE;
}
