#include "verb.h"

#include <stdio.h>

static int run(const struct verb *verb, int argc, char **argv)
{
    const struct flag flags[] = { { 0 } };
    int status = flags_parse(verb, argc, argv, flags, NULL);

    if (status != FLAGS_PARSED)
        return status;
    puts("kubefpga " KUBEFPGA_VERSION);
    return EXIT_OK;
}

static const struct verb version_verb = {
    .name = "version",
    .group = VERB_GROUP_FILES,
    .summary = "Print the version",
    .example = "\n",
    .run = run,
};
VERB_REGISTER(version_verb);
