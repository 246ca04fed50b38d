/*
 * Steps over JSON, checking it against RFC 8259, and allocates nothing. Each function takes the
 * position that the last one returned, and returns a later one, or NULL after it has recorded a
 * fault.
 */
#pragma once

#include "plain_run.h"

enum {
    SCANNER_MAX_DEPTH = 256
};

struct scanner {
    const char *end; /* a NUL must stand here; it ends every loop, as any other bad byte would */
    const char *last_escape; /* tells whether the string just passed needs decoding */
    bool lenient; /* passes bytes that are not UTF-8, and only counts brackets past the depth */
    struct stops stops; /* from the position on */
    const char *fault;
    const char *fault_at;
};

const char *scanner_fail(struct scanner *scanner, const char *at, const char *fault);

/* Makes `at`, or the first byte after it that is no space, the position. It never fails. */
const char *scanner_start_at(struct scanner *scanner, const char *at);

HOT const char *scanner_skip_space(struct scanner *scanner, const char *at)
{
    return USUALLY((unsigned char)*at > ' ') ? at : scanner_start_at(scanner, at);
}

/* From a value's first byte to just past its last. `depth` counts the brackets around it. */
const char *scanner_skip_value(struct scanner *scanner, const char *at, unsigned depth);

/* From a key's opening quote to its value's first byte. *key_end is just past the closing quote. */
const char *scanner_skip_key(struct scanner *scanner, const char *at, const char **key_end);

/*
 * These two walk an object or an array, which the bracket `close` ends. scanner_enter() starts at
 * the opening bracket, and scanner_next() just past a value. Both return the first byte of the
 * next key or item, or else clear *more and return just past the closing bracket.
 */
HOT const char *scanner_enter(struct scanner *scanner, const char *at, char close, bool *more)
{
    at = scanner_skip_space(scanner, at + 1);
    *more = *at != close;
    return *more ? at : at + 1;
}

HOT const char *scanner_next(struct scanner *scanner, const char *at, char close, bool *more)
{
    at = scanner_skip_space(scanner, at);
    *more = *at == ',';
    if (*more)
        return scanner_skip_space(scanner, at + 1);
    if (USUALLY(*at == close))
        return at + 1;
    return scanner_fail(scanner, at, "expected a comma or a closing bracket");
}
