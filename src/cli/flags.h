/* A verb's flags as one table, which serves both parsing and --help. */
#pragma once

#include "verb.h"

struct flag_list {
    const char *values[256];
    size_t count;
};

/* Has exactly one destination. What that holds before parsing is the default. */
struct flag {
    const char *name; /* works after two dashes or one */
    char letter;      /* optional */
    const char *value_name;
    const char *help;
    bool required; /* for text and list */

    const char **text;
    struct flag_list *list; /* may be repeated */
    bool *enabled;          /* --name, or --name=true|false */
    int64_t *number;        /* not negative */
    int64_t *duration_ms;   /* as in 250ms, 10s, 5m or 24h */
};

struct operands {
    size_t least;
    size_t most;
    /* Filled by parsing: */
    char **values;
    size_t count;
};

enum {
    FLAGS_PARSED = -1
};

/*
 * `flags` ends with `{ 0 }`; `operands` is NULL where the verb takes none. Returns FLAGS_PARSED,
 * or else has printed help or a usage error and returns the status to exit with.
 */
int flags_parse(const struct verb *verb, int argc, char **argv, const struct flag *flags,
                struct operands *operands);
