#include "daemon.h"

#include <kubefpga/base/log.h>

int daemon_parse_flags(const struct verb *verb, int argc, char **argv, const struct flag *flags,
                       const struct daemon_flags *values)
{
    struct error err = { 0 };
    int status = flags_parse(verb, argc, argv, flags, NULL);

    if (status != FLAGS_PARSED)
        return status;
    if (log_configure(values->log_level, values->log_format, &err) < 0)
        return verb_usage_error(verb, "%s", err.text);
    return FLAGS_PARSED;
}

int daemon_fail(const struct error *err)
{
    log_error("exiting", LOG_ERROR(err));
    return EXIT_FAILED;
}
