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

/* One text, and what has been found in it. */
struct scan {
    const char *end; /* a NUL must stand here; it ends every loop, as any other bad byte would */
    bool lenient;    /* passes bytes that are not UTF-8, and only counts brackets past the depth */
    /* Or byte that is not UTF-8. A string around it needs decoding. \" may go unnoticed. */
    const char *last_escape;
    const char *fault;
    const char *fault_at;
};

/* The slow paths get only the scan, so that a long loop can keep a copy of this in registers. */
struct scanner {
    struct scan *scan;
    struct stops stops; /* from the position on */
};

static inline const char *scan_fail(struct scan *scan, const char *at, const char *fault)
{
    scan->fault = at == scan->end ? "the text ends too soon" : fault;
    scan->fault_at = at;
    return NULL;
}

/* The slow halves of scanner_skip_space() and scanner_skip_string(). */
const char *scan_spaces(const char *at);
const char *scan_string(struct scan *scan, const char *at);

/* Makes `at` the position, unless it is NULL, and returns it. */
HOT const char *scanner_move_to(struct scanner *scanner, const char *at)
{
    if (at)
        scanner->stops = stops_from(at, scanner->scan->end);
    return at;
}

HOT const char *scanner_skip_space(struct scanner *scanner, const char *at)
{
    return USUALLY((unsigned char)*at > ' ') ? at : scanner_move_to(scanner, scan_spaces(at));
}

/* Whether `byte` comes next, after any spaces, which are passed. */
HOT bool scanner_finds(struct scanner *scanner, const char **at, char byte)
{
    if (USUALLY(**at == byte))
        return true;
    *at = scanner_skip_space(scanner, *at);
    return **at == byte;
}

/* From an opening quote, which so is the next stop, to just past the closing one. */
HOT const char *scanner_skip_string(struct scanner *scanner, const char *at)
{
    stops_take(&scanner->stops);

    const char *stop = stops_take(&scanner->stops);
    if (USUALLY(*stop == '"'))
        return stop + 1;
    return scanner_move_to(scanner, scan_string(scanner->scan, at));
}

/* As scanner_skip_value(), which calls it for all but strings. */
const char *scanner_skip_nested(struct scanner *scanner, const char *at, unsigned depth);

/* From a value's first byte to just past its last. `depth` counts the brackets around it. */
HOT const char *scanner_skip_value(struct scanner *scanner, const char *at, unsigned depth)
{
    return *at == '"' ? scanner_skip_string(scanner, at) : scanner_skip_nested(scanner, at, depth);
}

/* What a key takes of the text, with its quotes. */
struct scanned_key {
    const char *start;
    const char *end;
};

/* From a key, or spaces before it, to just past its colon. */
HOT const char *scanner_skip_key(struct scanner *scanner, const char *at, struct scanned_key *key)
{
    if (RARELY(!scanner_finds(scanner, &at, '"')))
        return scan_fail(scanner->scan, at, "expected a key");
    key->start = at;
    key->end = at = scanner_skip_string(scanner, at);
    if (RARELY(!at))
        return NULL;
    if (RARELY(!scanner_finds(scanner, &at, ':')))
        return scan_fail(scanner->scan, at, "expected a colon");
    return at + 1;
}

/*
 * These two walk an object or an array, which the bracket `close` ends. scanner_enter() starts at
 * the opening bracket, and scanner_next() just past a value. Both return the next key or item, or
 * spaces before it, or else clear *more and return just past the closing bracket.
 */
HOT const char *scanner_enter(struct scanner *scanner, const char *at, char close, bool *more)
{
    at = scanner_skip_space(scanner, at + 1);
    *more = *at != close;
    return *more ? at : at + 1;
}

HOT const char *scanner_next(struct scanner *scanner, const char *at, char close, bool *more)
{
    if (*at != ',' && RARELY(*at != close))
        at = scanner_skip_space(scanner, at);
    *more = *at == ',';
    if (USUALLY(*more || *at == close))
        return at + 1;
    return scan_fail(scanner->scan, at, "expected a comma or a closing bracket");
}
