#include "scanner.h"

#include <kubefpga/base/text.h>

#include <ctype.h>

const char *scan_spaces(const char *at)
{
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')
        at++;
    return at;
}

static const char *skip_escape(struct scan *scan, const char *at)
{
    scan->last_escape = at;
    switch (at[1]) {
    case '"':
    case '\\':
    case '/':
    case 'b':
    case 'f':
    case 'n':
    case 'r':
    case 't':
        return at + 2;
    case 'u':
        for (int i = 2; i < 6; i++) {
            if (!isxdigit((unsigned char)at[i]))
                return scan_fail(scan, at + i, "\\u needs four hex digits");
        }
        return at + 6;
    default:
        return scan_fail(scan, at + 1, "unknown escape");
    }
}

const char *scan_string(struct scan *scan, const char *at)
{
    at++;
    while (*(at = plain_run_end(at, scan->end)) != '"') {
        if (*at == '\\') {
            at = skip_escape(scan, at);
            if (!at)
                return NULL;
        } else if ((unsigned char)*at < ' ') {
            return scan_fail(scan, at, "control character in a string");
        } else {
            size_t length = text_utf8_char_length(at, (size_t)(scan->end - at));

            if (length == 0 && !scan->lenient)
                return scan_fail(scan, at, "invalid UTF-8");
            if (length == 0)
                scan->last_escape = at;
            at += length ? length : 1;
        }
    }
    return at + 1;
}

static const char *skip_digits(struct scan *scan, const char *at)
{
    if (*at < '0' || *at > '9')
        return scan_fail(scan, at, "expected a value");
    while (*at >= '0' && *at <= '9')
        at++;
    return at;
}

static const char *skip_number(struct scan *scan, const char *at)
{
    at += *at == '-';
    at = *at == '0' ? at + 1 : skip_digits(scan, at);
    if (at && *at == '.')
        at = skip_digits(scan, at + 1);
    if (at && (*at == 'e' || *at == 'E'))
        at = skip_digits(scan, at + 1 + (at[1] == '+' || at[1] == '-'));
    return at;
}

static const char *skip_word(struct scan *scan, const char *at, const char *word)
{
    for (; *word; at++, word++) {
        if (*at != *word)
            return scan_fail(scan, at, "expected true, false or null");
    }
    return at;
}

/* A value that is no string, object or array. */
static const char *skip_literal(struct scan *scan, const char *at)
{
    switch (*at) {
    case 't':
        return skip_word(scan, at, "true");
    case 'f':
        return skip_word(scan, at, "false");
    case 'n':
        return skip_word(scan, at, "null");
    default:
        return skip_number(scan, at);
    }
}

/* From an opening bracket to just past the one that balances it, with no recursion. */
static const char *skip_too_deep(struct scan *scan, const char *at)
{
    size_t open = 0;

    if (!scan->lenient)
        return scan_fail(scan, at, "nested too deeply");
    do {
        if (*at == '\0')
            return scan_fail(scan, at, "expected a closing bracket");
        if (*at == '{' || *at == '[')
            open++;
        else if (*at == '}' || *at == ']')
            open--;
        at = *at == '"' ? scan_string(scan, at) : at + 1;
    } while (at && open > 0);
    return at;
}

/*
 * Nearly all of a text is passed here, so it makes no call for what the API server writes. Unless
 * it is aligned, its speed varies by a sixth with what the linker puts before it.
 */
__attribute__((aligned(64))) const char *scanner_skip_nested(struct scanner *scanner,
                                                             const char *at, unsigned depth)
{
    struct scanner local = *scanner;
    char outer_closers[SCANNER_MAX_DEPTH]; /* by their depth */
    char closer = '\0';                    /* of the innermost bracket that is open */
    size_t open = depth;
    struct scanned_key key;

    do {
        bool more = false;

        if (*at == '"') {
            at = scanner_skip_string(&local, at);
        } else if (at[0] == '{' && at[1] == '}' && open < SCANNER_MAX_DEPTH) {
            at += 2; /* managedFields is full of these */
        } else if (RARELY(*at != '{' && *at != '[')) {
            if (scan_spaces(at) > at) {
                at = scanner_skip_space(&local, at);
                continue;
            }
            at = skip_literal(local.scan, at);
        } else if (RARELY(open >= SCANNER_MAX_DEPTH)) {
            at = scanner_move_to(&local, skip_too_deep(local.scan, at));
        } else {
            outer_closers[open++] = closer;
            closer = *at == '{' ? '}' : ']';
            at = scanner_enter(&local, at, closer, &more);
            if (!more)
                closer = outer_closers[--open];
        }
        while (!more) {
            if (RARELY(!at || !closer)) {
                scanner->stops = local.stops;
                return at;
            }
            at = scanner_next(&local, at, closer, &more);
            if (!more)
                closer = outer_closers[--open];
        }
        if (USUALLY(closer == '}'))
            at = scanner_skip_key(&local, at, &key);
    } while (USUALLY(at));
    return NULL;
}
